"""What a site's description does for the jobs that the local executor runs there."""

import os
import subprocess
import sys
import time
from hashlib import sha256
from pathlib import Path

import psutil
import pytest

from jobledger import JobSpec
from jobledger.adapters.client import context
from jobledger.domain.site.description import Description, Directory, FileServer
from tests.adapters.executors.probe import Probe


@pytest.fixture
def lab(ledger):
    """Describes the site `lab`, where jobs then go."""
    ledger.set_policy(infrastructure_retries=0, vo="vo")

    def describe(*urls, scratch=(), env=None):
        servers = tuple(map(FileServer, urls))
        directories = [Directory(kind, str(path)) for kind, path in dict(scratch).items()]
        directories += [Directory("sharedStorage", "/unused", file_servers=servers)] * bool(urls)
        description = Description(directories=tuple(directories), profiles={"env": env or {}})
        ledger.port.add_sites({"lab": description}, context.identity()[0], True)
        ledger.set_policy(default_site="lab")

    return describe


@pytest.fixture
def run(ledger):
    def run_one(command, **spec):
        id = ledger.submit(JobSpec(command=command, **spec)).id
        ledger.work(until_idle=True, site="lab")
        return ledger.job(id)

    return run_one


def test_data_moves_through_a_server_with_checksums_in_the_events(ledger, lab, run, shelf):
    lab(shelf.url)
    shelf.write("/vo/in [1].txt", b"quiet\n")
    job = run("cat in* | tr a-z A-Z > '*'", input_data=["/vo/in [1].txt"], output_data=["/vo/o/*"])
    assert job.state == "succeeded", job.message
    assert shelf.contents()["/vo/o/*"] == b"QUIET\n"
    quiet, loud = sha256(b"quiet\n").hexdigest(), sha256(b"QUIET\n").hexdigest()
    urls = f"{shelf.url}/vo/in%20%5B1%5D.txt", f"{shelf.url}/vo/o/%2A"
    assert list(ledger.history(job.id)[-1].data["outcome"]["files"]) == [
        {"role": "input", "name": "/vo/in [1].txt", "size": 6, "sha256": quiet, "url": urls[0]},
        {"role": "data", "name": "/vo/o/*", "size": 6, "sha256": loud, "url": urls[1]},
    ]


def test_commands_show_where_data_is_and_the_ledger_still_verifies(lab, run, file, cli):
    lab(file.url)
    file.write("/vo/a", b"1")
    id = run("cp a b", input_data="/vo/a", output_data="/vo/b", outputs="b").id
    listed = cli("outputs", id).stdout
    assert f"{sha256(b'1').hexdigest()[:12]}  {file.url}/vo/b" in listed
    assert "/vo/a" not in listed
    assert [each["url"] for each in cli.json("outputs", id, "--inputs")] == [f"{file.url}/vo/a"]
    assert f"in storage, at {file.url}/vo/b" in cli("outputs", id, "/vo/b", status=1).stderr
    assert "stays in storage" in cli("outputs", id, "--to", "got").stderr
    assert os.listdir("got") == ["b"]
    cli("verify")


def test_a_failed_attempt_still_says_what_it_was_given(ledger, lab, run, file):
    lab(file.url)
    file.write("/vo/a", b"1")
    [attempt] = ledger.attempts(run("false", inputs="LFN:/vo/a").id)
    assert [(f.role, f.sha256) for f in attempt.files] == [("input", sha256(b"1").hexdigest())]


def test_a_job_whose_staging_failed_is_not_said_to_have_declared_no_outputs(lab, run, file, cli):
    lab(file.url)
    job = run("cp a b", input_data="/vo/a", output_data="/vo/b")
    assert f"No output file is recorded for job {job.id}." in cli("outputs", job.id).stderr


def test_a_scheme_that_we_lack_is_refused_only_when_needed_and_before_the_run(lab, run, closed):
    lab(f"gsiftp://{closed}/data")
    assert run("true").state == "succeeded"
    for needs in ({"input_data": "/vo/a"}, {"output_data": "/vo/ran"}):
        job = run(f"touch {os.getcwd()}/ran", **needs)
        assert job.cause == "staging" and "lacks the scheme gsiftp" in job.message
    assert not Path("ran").exists()


def test_a_submit_sees_outputs_in_directories_and_asks_no_server(ledger, lab, file, silent):
    lab(f"http://{silent}", file.url)
    file.write("/vo/old", b"")
    began = time.monotonic()
    old, new = (ledger.submit(JobSpec(command="true", output_data=n)) for n in ("/vo/old", "/vo/n"))
    assert (ledger.job(old.id).cause, ledger.job(new.id).state) == ("sanity", "waiting")
    assert time.monotonic() - began < 30


def test_directories_and_overlapping_globs_are_stored_once_each(lab, run, file):
    lab(file.url)
    make = "mkdir -p d/e; echo 1 > d/e/f; ln -s . d/loop; echo 2 > a.csv"
    job = run(make, output_data=["/vo/d", "*.csv", "a.*"], vo="vo")
    assert file.contents() == {
        "/vo/d/e/f": b"1\n",
        f"/vo/user/{job.owner[0]}/{job.owner}/{job.id}/a.csv": b"2\n",
    }


def test_no_output_is_taken_from_outside_the_jobs_directory(ledger, lab, run, file, tmp_path):
    lab(file.url)
    (tmp_path / "outside").mkdir()
    (tmp_path / "outside/a").write_text("not the job's")
    Path("out").symlink_to(tmp_path / "outside/a")
    Path("dir").symlink_to(tmp_path / "outside")
    Path("in").symlink_to("own")
    ledger.set_policy(checks_off=["description", "output-data"])
    escapes = ["out", "dir", "dir/a", "../outside/a"]
    [attempt] = ledger.attempts(run("echo 1 > own", outputs=["in", *escapes]).id)
    assert [(f.name, bool(f.digest), "leads out" in (f.note or "")) for f in attempt.files] == [
        ("in", True, False),
        *((name, False, True) for name in escapes),
    ]
    for name in (*escapes, "/vo/out", "/../own"):
        assert run("true", output_data=["own", name]).cause == "staging"
    assert file.contents() == {}
    assert not (tmp_path / "own").exists()


def test_a_fresh_directory_is_private_under_scratch_and_then_goes(ledger, lab, run, tmp_path):
    near, far = tmp_path / "near/new", tmp_path / "far"
    lab(scratch={"sharedScratch": far, "localScratch": near})
    Path("in").touch()
    job = run("pwd; stat -c %a ..; mkdir -p d/e; chmod 0 d/e d", inputs="in")
    directory, mode = ledger.logs(job.id).decode().split()
    assert (Path(directory).parents[1], mode) == (near, "700")
    assert (os.listdir(near), far.exists()) == ([], False)
    assert ledger.logs(run("pwd").id).decode().strip() == os.getcwd()
    lab(scratch={"sharedScratch": far})
    assert ledger.logs(run("pwd", inputs="in").id).decode().startswith(f"{far}/")


def test_a_scratch_directory_that_cannot_be_used_is_named(lab, run, workdir):
    Path("in").touch()
    lab(scratch={"localScratch": workdir / "in"})
    job = run("true", inputs="in")
    assert job.cause == "staging"
    assert f"cannot use {workdir}/in, the scratch directory of site lab" in job.message
    assert "Not a directory" in job.message


@pytest.mark.parametrize("who", ["guardian", "next worker"])
def test_scratch_is_cleared_after_a_killed_worker(ledger, lab, cli, workdir, eventually, who):
    lab(scratch={"localScratch": (scratch := workdir / "scratch")})
    Path("in").touch()
    ledger.submit(JobSpec(command=(probe := Probe(workdir)).command, inputs="in"))
    worker = cli.start("worker", "--site", "lab")
    eventually(probe.runs)
    assert len(os.listdir(scratch)) == 1
    (scratch / "theirs").mkdir()
    if who == "next worker":
        [guardian] = (p for p in psutil.Process(worker.pid).children() if "guardian" in p.cmdline())
        guardian.kill()
    worker.kill()
    worker.wait()
    if who == "next worker":
        assert len(os.listdir(scratch)) == 2
        ledger.work(until_idle=True, site="lab")
    eventually(lambda: os.listdir(scratch) == ["theirs"])


def test_a_dead_server_holds_up_no_other_job_and_no_cancel(
    ledger, lab, cli, silent, workdir, eventually
):
    lab(f"http://{silent}", scratch={"localScratch": (scratch := workdir / "scratch")})
    Path("in").touch()
    stuck = [ledger.submit(JobSpec(command="true", input_data="/vo/a")).id for _ in range(2)]
    cli.start("worker", "--site", "lab", "--slots", 3)
    eventually(lambda: scratch.exists() and len(os.listdir(scratch)) == 2)
    other = ledger.submit(JobSpec(command="true", inputs="in"))
    eventually(lambda: ledger.job(other.id).state == "succeeded")
    cli("cancel", *stuck)
    eventually(lambda: not os.listdir(scratch))


def test_env_profiles_reach_jobs_below_their_own_variables(ledger, lab, run, monkeypatch):
    path = f"/site/bin:{os.environ['PATH']}"
    profile = {"A": "site", "B": "site", "C": "site", "N": 4, "ON": True, "PATH": path}
    lab(env=profile | {"JOBLEDGER_DB": "site", "PGHOST": "site"})
    monkeypatch.setenv("A", "submitter")
    monkeypatch.setenv("C", "submitter")
    say = "echo $A $B $C $N $ON $JOBLEDGER_DB $PGHOST; printenv PATH"
    job = run(say, env={"B": "job"}, inherit_env="C")
    assert ledger.logs(job.id).decode() == f"site job submitter 4 true\n{path}\n"


def test_scheduler_files_get_the_sites_path_name_and_data(ledger, lab, file, cli, workdir):
    Path("bin").mkdir()
    Path("bin/tool").write_text("#!/bin/sh\necho tool $DIRACSITE $(cat a)\n")
    Path("bin/tool").chmod(0o755)
    lab(file.url, env={"PATH": f"{workdir}/bin:{os.environ['PATH']}"})
    file.write("/vo/a", b"data")
    Path("a.slurm").write_text("#!/bin/sh\n#SBATCH -n 1\ntool\n")
    Path("a.jdl").write_text('[ Executable = "tool"; ]')
    for name in ("a.slurm", "a.jdl"):
        cli("submit", name, "--input-data", "/vo/a")
    ledger.work(until_idle=True, site="lab")
    assert [ledger.logs(id) for id in (1, 2)] == [b"tool data\n", b"tool lab data\n"]


def test_a_running_worker_follows_a_change_of_profile(ledger, lab, cli, eventually):
    lab()
    cli.start("worker", "--site", "lab")
    for value in ("one", "two"):
        lab(env={"WORD": value})
        id = ledger.submit(JobSpec(function="os:getenv", args=["WORD"])).id
        eventually(lambda id=id: ledger.job(id).is_final)
        assert ledger.result(id) == value


def test_a_worker_loads_no_transfer_library_until_it_is_needed():
    program = (
        "import sys, jobledger.adapters.executors.local.executor;"
        "print({'fsspec', 'aiohttp', 'botocore', 'paramiko'} & sys.modules.keys())"
    )
    assert subprocess.check_output([sys.executable, "-c", program]) == b"set()\n"
