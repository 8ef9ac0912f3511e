"""Real job files, which are read and never run."""

import os
import subprocess
import sys


def test_the_corpus_of_job_files_is_read_as_expected(shared, workdir):
    folders = ["jdl", "pbs-scripts", "slurm-scripts"]
    done = subprocess.run(
        [sys.executable, shared / "tools/check_corpus.py", *folders],
        env=os.environ | {"PATH": f"{os.path.dirname(sys.executable)}:{os.environ['PATH']}"},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout + done.stderr
