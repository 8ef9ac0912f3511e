"""Files that were saved before UTF-8."""

import pytest

from jobledger import BadInput, read_file


@pytest.mark.parametrize("directive", [b"#PBS -N fit", b"#SBATCH -J fit"])
def test_a_latin_1_comment_does_not_refuse_a_script(tmp_path, directive):
    (path := tmp_path / "job").write_bytes(b"#!/bin/sh\n# Ren\xe9\n%s\ntrue\n" % directive)
    reading = read_file(path)
    assert reading.specs[0].name == "fit"
    assert "# René\n" in reading.specs[0].script.text
    assert "job:2: comments that are not UTF-8" in reading.warnings[0]


@pytest.mark.parametrize("line", [b"#SBATCH -o caf\xe9", b"cat caf\xe9"])
def test_latin_1_that_could_change_what_runs_is_refused(tmp_path, line):
    (path := tmp_path / "job").write_bytes(b"#!/bin/sh\n# Ren\xe9\n#SBATCH -n1\n%s\n" % line)
    with pytest.raises(BadInput, match="job:4: this is not UTF-8"):
        read_file(path)
