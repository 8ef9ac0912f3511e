import json
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from jobledger.adapters.formats import foreign
from jobledger.adapters.formats.jdl import reader as jdl
from jobledger.adapters.formats.pbs import reader as pbs
from jobledger.adapters.formats.slurm import reader as slurm
from jobledger.adapters.formats.source import Source, load
from jobledger.domain.errors import BadInput

FORMATS = [jdl.FORMAT, pbs.FORMAT, slurm.FORMAT, foreign.FORMAT]
CORPUS = Path(__file__).resolve().parents[4] / "shared" / "corpus"


def read(source):
    return max(FORMATS, key=lambda format: format.recognise(source)).read(source)


@pytest.mark.parametrize(
    ("text", "format"),
    [
        ("# note\n[ Executable = a; ]", "jdl"),
        ("#PBS -N a\nExecutable=1", "pbs"),
        ("#!/bin/sh\n#SBATCH -n 1\n#PBS -N a\n#PBS -V\n", "pbs"),
        ("#!/bin/sh\n#SBATCH -n 1\n#$ -cwd\n", "slurm"),
        ("#!/bin/sh\nset -e\n#SBATCH -n 1\n", "slurm"),
    ],
)
def test_the_content_tells_the_format(text, format):
    assert read(Source("job.txt", text)).format == format


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("#!/bin/sh\necho hello\n", r"jobledger submit -- \./job"),
        ("#!/bin/sh\n#$ -cwd\n", "Grid Engine"),
        ("#BSUB -n 4\n", "LSF"),
        ("Executable = a.sh\nQueue 1\n", "HTCondor"),
        ("entity Blog {\n  name String\n}\n", "JHipster"),
    ],
)
def test_another_systems_file_is_refused_by_name(text, words):
    with pytest.raises(BadInput, match=rf"^job:\d: .*{words}"):
        read(Source("job", text))


@pytest.mark.parametrize(
    "text",
    [
        "queue: short\ncommand: |\n  #SBATCH -n 1\n  #PBS -V\n  executable = a\n  queue\n",
        '[{"command": ["a=b"]}]',
    ],
)
def test_a_native_file_is_left_to_its_reader(text):
    assert max(format.recognise(Source("job", text)) for format in FORMATS) < 10


PIECES = [*" \n\"'\\,:=;{}[]#%-+01a", "%s", "-l ", "-W ", "-v ", "-S ", "-L ", "select=", "nodes=",
          "depend=", "--gres=", "--export=", "-d ", "-N ", "--x",
          "Parameters", "Tags", "Arguments"]  # fmt: skip


@pytest.mark.parametrize("start", ["#PBS ", "#!/bin/sh\n#SBATCH ", "Executable = a;"])
@given(st.lists(st.sampled_from(PIECES), max_size=10).map("".join))
def test_any_text_is_read_or_refused_with_its_line(start, rest):
    try:
        assert read(Source("job", start + rest)).specs
    except BadInput as error:
        assert str(error).split(":")[1].isdigit()


def test_recognising_imports_no_parser():
    modules = ", ".join(module.__name__ for module in (jdl, pbs, slurm, foreign))
    code = f"import sys, {modules}; print('lark' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "False\n"


@pytest.mark.skipif(not CORPUS.is_dir(), reason="the corpus of public files is not here")
@pytest.mark.parametrize("folder", ["jdl", "pbs-scripts", "slurm-scripts"])
def test_public_files(folder):
    for name, want in json.loads((CORPUS / folder / "expected.json").read_text()).items():
        source = load(str(CORPUS / folder / name))
        if want["status"] in ("template", "invalid", "other-format"):
            with pytest.raises(BadInput, match=rf"{name}:\d+: "):
                read(source)
        elif want["status"] == "ok":
            first, *others = read(source).specs
            got = {
                "jobs": 1 + len(others),
                "input_data_count": len(first.input_data),
                "input_sandbox_count": len(first.input_sandbox),
                "cpus": first.cpus,
                "memory_bytes": first.memory,
                "walltime_seconds": first.walltime,
                "array_size": first.array and first.array.size,
            }
            assert want | {key: got[key] for key in got if key in want} == want, name
