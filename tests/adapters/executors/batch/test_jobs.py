"""A spec means on Slurm what it means on the local site."""

import random
import re
import shutil
import signal
import subprocess
import sys
import threading
import time

import pytest
from msgspec.structs import replace

from jobledger.adapters.executors.batch.collecting import Collecting
from jobledger.domain.site.description import with_directory
from tests.adapters.executors.probe import Probe

pytestmark = pytest.mark.xdist_group("slurm")
both_routes = pytest.mark.parametrize("over_ssh", [False, True], ids=["direct", "ssh"])

AWKWARD = 'it\'s "é" $(touch pwned) `touch pwned` $HOME %j \\n *\n#SBATCH --hold\n,a=b; !'


def record(slurm, job):
    return dict(re.findall(r"(\S+?)=(\S*)", slurm.run("scontrol", "show", "job", job.native_id)))


def submit_file(cli, workdir, name, text, *options):
    (workdir / name).write_text(text)
    return cli("submit", "--site", "hpc", *options, name).stdout.strip()


@both_routes
def test_awkward_text_stays_text(hpc, ledger, workdir, tmp_path, over_ssh):
    (odd := workdir / AWKWARD).mkdir()
    (odd / "in $x").write_text("input")
    hpc.add(over_ssh=over_ssh).start()
    shown = 'printf "%s|" "$1" "$2" "$A" "$PWD" "$(cat)"; echo made > "$1"'
    id = hpc.submit(
        ["sh", "-c", shown, "sh", f"-{AWKWARD}", ""], name=AWKWARD.replace("\n", " "),
        env={"A": AWKWARD}, chdir=str(odd), stdin="in $x", stdout="%j `x`", outputs=[f"-{AWKWARD}"],
    )  # fmt: skip
    assert hpc.ended(id).state == "succeeded"
    expected = f"-{AWKWARD}||{AWKWARD}|{odd}|input|"
    assert ledger.logs(id).decode() == (odd / "%j `x`").read_text() == expected
    assert ledger.output(id, f"-{AWKWARD}") == b"made\n"
    assert not list(tmp_path.rglob("pwned"))


def test_variables_that_bash_cannot_set_arrive_too(hpc, ledger, workdir):
    hpc.add().start()
    env = {"OPTIND": "a[$(touch made)]", "UID": "x", "jl_dir": "y", "IFS": "z"}
    id = hpc.ended(hpc.submit(["printenv", *env], env=env)).id
    assert ledger.logs(id).decode().splitlines() == list(env.values())
    assert not (workdir / "made").exists()


def test_a_request_has_the_same_bytes_and_seconds_whichever_scheduler_it_was_written_for(
    hpc, cli, slurm, workdir
):
    hpc.add(account="physics").start()
    pbs = "#PBS -l select=1:ncpus=2:mem=1536mb,walltime=01:30:00 -q urgent -m abe"
    ids = [
        submit_file(cli, workdir, "a.pbs", f"#!/bin/sh\n{pbs}\ntrue\n"),
        submit_file(
            cli, workdir, "a.sh", "#!/bin/sh\n#SBATCH -c2 --mem=1536 -t 90 -p urgent\ntrue\n"
        ),
        hpc.submit("true", cpus=2, memory="1536mb", walltime="90m", queue="urgent"),
    ]
    for id in ids:
        said = record(slurm, hpc.ended(id))
        asked = [said[key] for key in ("NumCPUs", "MinMemoryNode", "TimeLimit", "Partition")]
        assert [*asked, said["Account"]] == ["2", "1.50G", "01:30:00", "urgent", "physics"]


def test_a_slurm_script_keeps_its_directives_and_has_the_real_srun(
    hpc, cli, ledger, slurm, workdir
):
    hpc.add(directives="--nice=7 --comment=site").start()
    script = """#!/bin/bash
#SBATCH -J fit -n 3 --mem-per-cpu=50 -C fast --comment='a $b' -L matlab -o logs/%x-%j.out
echo $SLURM_JOB_NAME $SLURM_JOB_ID $SLURM_SUBMIT_DIR; echo oops >&2
srun printenv SLURM_PROCID | sort
"""
    job = hpc.ended(submit_file(cli, workdir, "fit.sh", script))
    expected = f"fit {job.native_id} {workdir}\noops\n0\n1\n2\n"
    assert ledger.logs(job.id).decode() == expected
    assert (workdir / f"logs/fit-{job.native_id}.out").read_text() == expected
    said = record(slurm, job)
    keys = ("Features", "Nice", "MinMemoryCPU", "Licenses")
    assert [said[key] for key in keys] == ["fast", "7", "50M", "matlab:1"]
    assert slurm.run("squeue", "-ho%k", "-j", job.native_id, "-tall") == "a $b\n"


def test_a_pbs_script_has_its_variables_its_node_file_and_its_output_file(
    hpc, cli, ledger, workdir
):
    hpc.add().start()
    script = "#PBS -N fit -j oe -l nodes=1:ppn=2\ncd $PBS_O_WORKDIR; pwd; cat $PBS_NODEFILE >&2\n"
    job = hpc.ended(submit_file(cli, workdir, "fit.pbs", f"#!/bin/sh\n{script}"))
    expected = f"{workdir}\nlocalhost\nlocalhost\n"
    assert ledger.logs(job.id).decode() == (workdir / f"fit.o{job.id}").read_text() == expected


def test_a_script_is_warned_before_its_walltime(hpc, cli, ledger, workdir):
    hpc.add().start()
    script = (
        "#!/bin/bash\n#SBATCH -t1 --signal=B:USR1@59\ntrap 'echo saved; exit' USR1\nsleep 50&wait\n"
    )
    job = hpc.ended(submit_file(cli, workdir, "a.sh", script))
    assert ledger.logs(job.id) == b"saved\n"


def test_a_jdl_job_runs_its_sandboxs_program(hpc, cli, ledger, workdir):
    hpc.add(over_ssh=True).start()
    (workdir / "go").write_text("echo $1 $JOBID")
    jdl = 'Executable = "go"; Arguments = "hi"; InputSandbox = {"go"}; OutputSandbox = {"std.out"};'
    job = hpc.ended(submit_file(cli, workdir, "a.jdl", jdl))
    assert ledger.output(job.id, "std.out") == f"hi {job.id}\n".encode()


def test_an_array_goes_as_native_arrays_split_at_the_limit(hpc, ledger, stand_ins, cli, workdir):
    stand_ins.put("sbatch", "real")
    script = "#!/bin/sh\n#SBATCH -a 1-3,100-105\necho $SLURM_ARRAY_TASK_ID $JOBLEDGER_JOB_ID\n"
    hpc.add(array_size="4", **stand_ins.options)
    id = submit_file(cli, workdir, "a.sh", script)
    hpc.start()
    assert hpc.ended(id).state == "succeeded"
    arrays = [re.search(r"--array=(\S+)", call)[1] for call in stand_ins.calls("sbatch")]
    assert arrays == ["1-3:1", "0-3:1", "0-1:1"]
    for index in (1, 2, 3, *range(100, 106)):
        assert ledger.logs(f"{id}[{index}]").decode() == f"{index} {id}[{index}]\n"
    assert (workdir / f"slurm-{ledger.job(f'{id}[2]').native_id}.out").exists()


def test_submissions_keep_to_the_sites_rate(hpc, stand_ins):
    stand_ins.put("sbatch", "date +%s.%N >> times; real")
    hpc.add(submit_rate="4", **stand_ins.options)
    ids = [hpc.submit("true") for _ in range(6)]
    hpc.start()
    assert {hpc.ended(id).state for id in ids} == {"succeeded"}
    times = list(map(float, (stand_ins.directory / "times").read_text().split()))
    assert times[-1] - times[0] > 1


@both_routes
def test_a_secret_is_in_no_script_no_command_line_and_no_event(
    hpc, ledger, slurm, workdir, tmp_path, monkeypatch, eventually, over_ssh
):
    secret, probe = f"s3cr3t-{random.random()}", Probe(workdir)
    monkeypatch.setenv("JOBLEDGER_SECRET_KEY", secret)
    hpc.add(over_ssh=over_ssh).start()
    id = hpc.submit(f'{probe.command}; echo "$KEY/$JOBLEDGER_DB"', secrets=["KEY"])
    eventually(probe.runs)
    files = [p for top in (slurm.home, tmp_path / "scratch") for p in top.rglob("*") if p.is_file()]
    assert not [path for path in files if secret.encode() in path.read_bytes()]
    assert secret not in slurm.run("ps", "axww")
    probe.open()
    hpc.ended(id)
    assert ledger.logs(id).decode() == f"{secret}/\n"
    assert secret not in str(ledger.history(id))


@both_routes
def test_files_go_both_ways(hpc, ledger, describe, workdir, tmp_path, over_ssh):
    described = describe(over_ssh)
    (storage := tmp_path / "storage/vo").mkdir(parents=True)
    (storage / "input").write_text("logical")
    directories = with_directory(described.directories, "storage", str(storage.parent))
    ledger.port.add_sites({"hpc": replace(described, directories=directories)}, "root", True)
    (workdir / "large").write_bytes(data := random.randbytes(9 << 20))
    hpc.start()
    id = hpc.submit(
        "mkdir -p d/e; cp large d/e/copy; cp input a.txt; : > b.txt; ln -s /etc/hostname out.txt;"
        "cp input made; cat large",
        inputs="large", input_data=["/vo/input"], outputs=["d", "*.txt", "none"],
        output_data=["/vo/results/made"], vo="vo",
    )  # fmt: skip
    assert (hpc.ended(id).message, ledger.job(id).state) == (None, "succeeded")
    assert ledger.output(id, "d/e/copy") == ledger.logs(id) == data
    assert (ledger.output(id, "a.txt"), ledger.output(id, "b.txt")) == (b"logical", b"")
    assert (storage / "results/made").read_text() == "logical"
    files = {file.name: file for file in ledger.attempts(id)[0].files}
    assert "leads out" in files["out.txt"].note and "did not make" in files["none"].note
    assert files["/vo/input"].role == "input"


def test_a_job_from_a_directory_that_the_cluster_lacks_starts_in_an_empty_one(
    hpc, ledger, workdir, monkeypatch
):
    (gone := workdir / "laptop").mkdir()
    monkeypatch.chdir(gone)
    monkeypatch.setenv("PYTHONPATH", "/of/the/laptop")
    hpc.add(over_ssh=True)
    plain, elsewhere = hpc.submit("ls; echo $PYTHONPATH."), hpc.submit("true", chdir="/no/such")
    monkeypatch.chdir(workdir)
    shutil.rmtree(gone)
    hpc.start()
    assert (hpc.ended(plain).state, ledger.logs(plain)) == ("succeeded", b".\n")
    assert f"the cluster has no {gone}" in ledger.logs(plain, stream="stderr").decode()
    failed = hpc.ended(elsewhere)
    assert failed.cause == "staging" and "/no/such: No such file or directory" in failed.message


def test_a_function_runs_where_the_nodes_have_jobledger(hpc, ledger, workdir):
    (workdir / "tasks.py").write_text("def twice(x):\n print('hi')\n return 2 * x\n")
    hpc.add(over_ssh=True).start()
    refused = hpc.ended(hpc.submit(function="tasks:twice", args=[1]))
    assert refused.cause == "submission" and "--option python=PATH" in refused.message
    hpc.stop()
    hpc.add(over_ssh=True, python=sys.executable).start()
    small, large, bad = (hpc.submit(function="tasks:twice", args=[x]) for x in (4, "x" * 5000, {}))
    assert [hpc.ended(id).cause for id in (small, large, bad)] == [None, None, "exit-code"]
    assert (ledger.result(small), ledger.result(large)) == (8, "x" * 10000)
    assert ledger.logs(small) == b"hi\n" and "TypeError" in ledger.job(bad).message


def test_a_refusal_has_the_schedulers_words(hpc, spooled):
    hpc.add().start()
    job = hpc.ended(hpc.submit("true", queue="nowhere"))
    assert job.cause == "submission" and "invalid partition specified: nowhere" in job.message
    assert "Kubernetes" in hpc.ended(hpc.submit("true", image="debian:12")).message
    hpc.stop()
    assert not spooled()


def test_a_worker_that_stops_while_it_collects_a_cancelled_job_leaves_no_spool(
    hpc, ledger, spooled, eventually, monkeypatch
):
    is_collecting = threading.Event()

    def slowly(*_):
        is_collecting.set()
        time.sleep(2)
        return []

    monkeypatch.setattr(Collecting, "_conclude_all", slowly)
    hpc.add().start()
    id = hpc.submit("sleep 600")
    eventually(lambda: ledger.job(id).state == "running")
    ledger.cancel(id)
    assert is_collecting.wait(30)
    hpc.stop()
    assert not spooled()


def test_why_gives_the_schedulers_reason(hpc, ledger, eventually):
    hpc.add().start()
    id = hpc.submit("true", queue="closed")
    eventually(lambda: "waits: PartitionDown" in str(ledger.why(id)))


def test_run_shows_live_output_and_ctrl_c_takes_the_job_off_the_cluster(
    hpc, cli, ledger, slurm, spooled
):
    hpc.add(over_ssh=True)
    done = cli("run", "--site", "hpc", "--cpus=12", "--", "sh", "-c", "echo hi; exit 3", status=3)
    assert done.stdout == "hi\n"
    command = ("sh", "-c", "echo live; sleep 600")
    process = cli.start("run", "--site", "hpc", "--", *command, stdout=subprocess.PIPE)
    assert process.stdout.readline() == b"live\n"
    process.send_signal(signal.SIGINT)
    process.wait(30)
    assert slurm.jobs()[ledger.job(2).native_id][1] == "CANCELLED"
    assert not spooled()


@pytest.mark.parametrize(
    "option, words",
    [("pol=1", "did you mean poll?"), ("ssh=-v", "HOST or USER@HOST"), ("timeout=0s", "above 0")],
)
def test_a_bad_option_is_named(cli, option, words):
    cli("site", "add", "hpc", "--executor", "slurm", "--option", option, status=None)
    said = cli("worker", "--site", "hpc", status=None)
    assert said.returncode and words in said.stderr
