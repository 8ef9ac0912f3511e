import os
import signal
import stat
import subprocess
from pathlib import Path

import psutil
import psycopg
import pytest

from jobledger.bootstrap import Installation
from jobledger.domain.errors import Unreachable
from jobledger.store import programs


def submit(cli):
    cli("submit", "--", "true")


@pytest.mark.parametrize("name", ["it's a $home & more", "d" * 200], ids=["spaces", "long"])
def test_an_awkward_home_gets_a_server_that_only_its_owner_reaches(workdir, name):
    installation = Installation(home=workdir / name)
    installation.server.start()
    try:
        with psycopg.connect(installation.url()) as connection:
            assert connection.execute("SHOW listen_addresses").fetchone() == ("",)
            rules = "SELECT DISTINCT auth_method FROM pg_hba_file_rules WHERE type <> 'local'"
            assert connection.execute(rules).fetchall() == [("reject",)]
            assert stat.S_IMODE(os.stat(connection.info.host).st_mode) == 0o700
        # PostgreSQL 14 passes its statistics through a socket that is connected to itself.
        sockets = psutil.Process(installation.server.pid()).net_connections("inet")
        assert [each for each in sockets if each.laddr != each.raddr] == []
    finally:
        assert installation.server.stop()


def test_two_first_commands_at_once_share_one_server(private_cli):
    both = [private_cli.start("submit", "--", "true", stdout=subprocess.DEVNULL) for _ in range(2)]
    assert [process.wait(120) for process in both] == [0, 0]
    assert len(private_cli.json("list")) == 2


def test_a_crash_that_leaves_a_stale_pid_file_loses_nothing(private_cli, eventually):
    submit(private_cli)
    server = Installation().server
    pid_file = Path(server.data, "postmaster.pid")
    _, rest = pid_file.read_text().split("\n", 1)
    os.kill(server.pid(), signal.SIGQUIT)
    eventually(lambda: not pid_file.exists())
    # After a reboot, some other live process can have the id.
    pid_file.write_text(f"{os.getpid()}\n{rest}")
    submit(private_cli)
    assert len(private_cli.json("list")) == 2


def test_a_command_on_another_host_exits_3_and_starts_nothing(private_cli):
    server = Installation().server
    os.makedirs(server.directory)
    Path(server.directory, "host").write_text("login2")
    said = private_cli("list", status=3).stderr
    assert "login2" in said
    assert "JOBLEDGER_DB" in said
    assert not server.exists


def test_a_socket_directory_that_others_can_enter_is_refused(private_cli):
    submit(private_cli)
    sockets = psycopg.conninfo.conninfo_to_dict(Installation().url())["host"]
    os.chmod(sockets, 0o750)
    assert "not a private directory" in private_cli("list", status=3).stderr
    os.chmod(sockets, 0o700)


def test_with_no_programs_the_error_gives_the_install_line(workdir, monkeypatch):
    monkeypatch.setattr(os, "access", lambda *_: False)
    with pytest.raises(Unreachable, match="apt-get install postgresql`"):
        Installation().server.start()


def test_among_several_versions_the_one_that_made_the_ledger_is_found(tmp_path, monkeypatch):
    for major in (13, 98, 97):
        (tmp_path / str(major)).mkdir()
        for name in ("initdb", "pg_ctl"):
            program = tmp_path / str(major) / name
            program.write_text(f"#!/bin/sh\necho '{name} (PostgreSQL) {major}.1'\n")
            program.chmod(0o755)
    monkeypatch.setenv("PATH", ":".join(f"{tmp_path}/{major}" for major in (13, 98, 97)))
    assert (programs.find(), programs.find(97)) == (f"{tmp_path}/98", f"{tmp_path}/97")
    with pytest.raises(Unreachable, match="postgresql-96"):
        programs.find(96)
