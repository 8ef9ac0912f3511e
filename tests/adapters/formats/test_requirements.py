"""What schedulers' files ask of a site."""

import pytest

from jobledger.adapters.formats.reading import read_file
from jobledger.domain.errors import BadInput

JDL, PBS, SLURM = "Executable = a;\n", "#PBS -l ", "#!/bin/sh\n#SBATCH "


@pytest.mark.parametrize(
    ("text", "asked", "is_kept"),
    [
        (JDL + 'Tags = {"ssd", "GPU", "4Processors"};', {"tags": ("ssd",)}, False),
        (JDL + 'Tags = {"WholeNode", "8GB"};', {}, True),
        (JDL + 'Platform = "EL9";', {"os": "EL9"}, False),
        (JDL + 'Platform = "x86_64-centos7";', {"arch": "x86_64", "os": "centos7"}, False),
        (JDL + 'Platform = "Linux_x86_64_glibc-2.17";', {"arch": "x86_64", "os": "linux"}, True),
        (JDL + 'Platform = "ANY";', {}, False),
        (JDL + 'Platform = {"EL8", "EL9"};', {}, True),
        (PBS + "arch=linux", {"os": "linux"}, False),
        (PBS + "arch=AMD64", {"arch": "x86_64"}, False),
        (PBS + "arch=skylake", {}, True),
        (PBS + "select=2:ncpus=1:arch=aarch64", {"arch": "aarch64"}, False),
        (PBS + "select=1:arch=aarch64+1:arch=x86_64", {}, True),
        (SLURM + "-L ansys:2,matlab", {"resources": {"ansys": 2, "matlab": 1}}, False),
        (SLURM + "--licenses=nastran@db:12", {"resources": {"nastran": 12}}, True),
        (SLURM + "--licenses=a:1|b:2", {}, True),
    ],
)
def test_a_requirement_is_matched_where_its_meaning_is_sure(workdir, text, asked, is_kept):
    (workdir / "job").write_text(text + "\n")
    [spec] = read_file("job").specs
    found = {name: getattr(spec, name) for name in ("arch", "os", "tags", "resources")}
    assert {name: value for name, value in found.items() if value} == asked
    assert bool(spec.origin.kept) == is_kept


def test_a_licences_count_is_a_number(workdir):
    (workdir / "job").write_text(SLURM + "-L ansys:many\n")
    with pytest.raises(BadInput, match=r"job:2: .*licence's count"):
        read_file("job")
