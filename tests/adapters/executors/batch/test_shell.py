import os
from contextlib import closing

import pytest

from jobledger.adapters.executors.batch.settings import Settings
from jobledger.adapters.executors.batch.shell import Outage, Shell

pytestmark = pytest.mark.xdist_group("slurm")


@pytest.fixture(params=["direct", "ssh"])
def shell(request, slurm):
    options = request.getfixturevalue("sshd").options if request.param == "ssh" else {}
    with closing(Shell(Settings(**options))) as made:
        yield made


def test_words_and_input_arrive_as_they_are(shell):
    words = ["", " a b ", "'\"", "$(echo x) `echo y` $HOME *", "one\ntwo\n", "\\n\\c\\", "é%j!"]
    words.append(os.fsdecode(b"\xff"))
    done = shell.run(["sh", "-c", 'printf "%s\\0" "$@"; cat', "sh", *words], b"\0\n\xfe")
    assert done.stdout == b"".join(os.fsencode(word) + b"\0" for word in words) + b"\0\n\xfe"


def test_a_commands_own_failure_is_no_outage(shell):
    assert shell.run(["sh", "-c", "printf no >&2; exit 255"]) == (255, b"", "no")
    assert shell.run(["no-such-program"]).status == 127
    assert shell.run(["sinfo", "-ho", "%n"]).text == "localhost\n"


def test_silence_is_an_outage(shell):
    with pytest.raises(Outage, match=r"sleep gave no answer in 0\.2 s"):
        shell.run(["sleep", "2"], timeout=0.2)


def test_commands_share_one_connection(sshd):
    before = sshd.logins()
    with closing(Shell(Settings(**sshd.options))) as shell:
        assert [shell.run(["echo", n]).text for n in "123"] == ["1\n", "2\n", "3\n"]
    assert sshd.logins() == before + 1


def test_a_host_whose_key_is_unknown_is_not_trusted(sshd, tmp_path):
    config = tmp_path / "config"
    config.write_text(sshd.config.read_text().replace("/known_hosts", "/no_hosts"))
    shell = Shell(Settings(ssh="login", ssh_config=str(config)))
    with closing(shell), pytest.raises(Outage, match="Host key verification failed"):
        shell.run(["true"])
