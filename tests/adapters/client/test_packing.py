import io
import os
import tarfile

from jobledger.adapters.client.packing import pack
from jobledger.domain.policy.state import Policy


def packed(*entries, **settings):
    archive = io.BytesIO()
    return pack(entries, archive, Policy(**settings)), archive.getvalue()


def test_the_same_files_make_the_same_archive_and_links_are_followed(workdir):
    (workdir / "data").mkdir()
    (workdir / "run.sh").touch(0o700)
    (workdir / "data/link").symlink_to("../run.sh")
    problems, first = packed("data", "*.sh")
    os.utime("run.sh", (0, 0))
    assert (problems, first) == packed("run.sh", "data/") == ([], first)
    with tarfile.open(fileobj=io.BytesIO(first)) as tar:
        found = [(member.name, member.isfile(), member.mode) for member in tar]
    assert found == [("data", False, 0o755), ("data/link", True, 0o755), ("run.sh", True, 0o755)]


def test_every_problem_is_found(workdir):
    for name in "ab":
        (workdir / name).mkdir()
        (workdir / name / "x").write_text("12345")
    (workdir / "a/loop").symlink_to(".")
    os.mkfifo("pipe")
    problems, archive = packed("absent", "pipe", "a", "a/x", "b/x")
    wanted = ["does not exist", "neither a file", "link to a directory", "same name"]
    assert all(part in problem for part, problem in zip(wanted, problems, strict=True))
    assert archive == b""
    assert "max_sandbox_size" in packed("a/x", max_sandbox_size=4)[0][0]
