"""A program starts alike, whether or not Python's `posix_spawn` can make a session."""

import errno
import os
import signal
import sys

import pytest

from jobledger.adapters.executors.local.runner.spawning import spawn


@pytest.fixture(autouse=True, params=["as built", "for an old libc"])
def _python(request, monkeypatch):
    def unavailable(*_, **__):
        raise NotImplementedError("posix_spawnp: setsid unavailable on this platform")

    if request.param != "as built":
        monkeypatch.setattr(os, "posix_spawnp", unavailable)


def test_it_leads_a_session_with_its_variables_and_ignores_no_hangup(tmp_path):
    code = "import os, signal; print(os.getsid(0), os.environ['A'], signal.getsignal(1).name)"
    before = signal.signal(signal.SIGHUP, signal.SIG_IGN)
    try:
        with open(tmp_path / "out", "w") as out:
            copies = [(os.POSIX_SPAWN_DUP2, out.fileno(), 1)]
            pid = spawn([sys.executable, "-c", f"{code}; exit(3)"], {"A": "b"}, copies)
    finally:
        signal.signal(signal.SIGHUP, before)
    assert os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]) == 3
    assert (tmp_path / "out").read_text() == f"{pid} b SIG_DFL\n"


def test_what_cannot_start_raises_its_error(tmp_path):
    (tmp_path / "text").write_text("echo hi\n")
    (tmp_path / "text").chmod(0o755)
    for program, number in (("no-such-program", errno.ENOENT), (tmp_path / "text", errno.ENOEXEC)):
        with pytest.raises(OSError) as raised:
            spawn([str(program)], os.environ, [])
        assert raised.value.errno == number
