"""Real job files and logs, which are read and never run."""

import os
import subprocess
import sys

import pytest


@pytest.mark.parametrize(
    "folder",
    [
        "jdl",
        "pbs-scripts",
        "slurm-scripts",
        "pbs-accounting",
        "pbs-qstat",
        "slurm-sacct",
        "swf",
        "pegasus-sites",
        "kubeflow",
        "nni",
        "sagemaker",
        "pegasus-workflows",
    ],
)
def test_the_corpus_is_read_as_expected(shared, workdir, folder):
    done = subprocess.run(
        [sys.executable, shared / "tools/check_corpus.py", folder],
        env=os.environ | {"PATH": f"{os.path.dirname(sys.executable)}:{os.environ['PATH']}"},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout + done.stderr
