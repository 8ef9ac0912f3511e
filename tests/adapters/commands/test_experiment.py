"""The `experiment` commands, with real workers and real trials."""

import csv
import io
import json
import os
import pty
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest

from jobledger.domain.registry import EVENTS
from tests.conftest import both_ways

SPACE = {"x": {"_type": "uniform", "_value": [0, 1]}}
ECHO = "echo jobledger-step: 9; echo jobledger-final: $PARAM_x"
#: Trial number $(cat gate) tells of its start, and then stays until the gate is gone.
GATED = (
    'echo $JOBLEDGER_TRIAL >> ran; while [ "$(cat gate 2>/dev/null)" = $JOBLEDGER_TRIAL ]; '
    f"do touch reached; sleep 0.02; done; {ECHO}"
)
EXAMPLES = Path(__file__).resolve().parents[3] / "examples"


@pytest.fixture
def write(workdir):
    def file(command=ECHO, job=None, **fields):
        given = {"search_space": SPACE, "trial": {"command": command} | (job or {})} | fields
        (workdir / "e.json").write_text(json.dumps(given))
        return "e.json"

    return file


@pytest.fixture
def until_trial(cli, workdir, eventually):
    """Starts a command with --wait, and gives its process once that trial is running."""

    def run(number, *arguments):
        (workdir / "gate").write_text(str(number))
        process = cli.start("experiment", *arguments, "--wait", stderr=subprocess.PIPE, text=True)
        eventually((workdir / "reached").exists)
        return process

    return run


def open_gate(workdir):
    (workdir / "gate").unlink()


def outcome(ledger, id):
    return [(t.number, t.state, t.parameters, t.value) for t in ledger.experiment(id).trials()]


@both_ways
def test_start_with_wait_runs_it_and_the_other_commands_tell_of_it(cli, write, ledger):
    file = write(max_trials=99, name="fit")
    [ended] = cli.json("experiment start", file, "--wait", "--max-trials", 6, "--seed", 3)
    trials = cli.json("experiment trials", 1)
    ranked = sorted(trials, key=lambda trial: trial["value"])
    assert (ended["id"], ended["state"], ended["trials"]) == ("1", "finished", {"succeeded": 6})
    assert (ended["best"], ended["seed"]) == (ranked[0], 3)
    assert ranked[0]["value"] == ranked[0]["parameters"]["x"]
    assert cli.json("experiment show", 1) == [ended]
    assert cli.json("experiment best", 1, "--top", 2) == ranked[:2]
    assert repr(ranked[0]["value"]) in cli("experiment", "best", 1).stdout
    shown = cli("experiment", "show", 1).stdout
    assert "6 of 6 (6 succeeded)" in shown and "└──" in shown and "\x1b" not in shown
    assert "fit" in cli("experiment", "list").stdout
    assert "newest 2 of 6" in cli("experiment", "trials", 1, "-n", 2).stderr
    assert cli.json("experiment trials", "1.4")[0]["curve"] == {"values": [9], "metrics": {}}
    assert cli("experiment", "trials", "1.4", "--csv").stdout == "step,value\n1,9.0\n"
    assert "has succeeded" in cli("why", "1.4").stdout
    assert "jobledger-step: 9" in cli("logs", "1.4").stdout

    first = next(ledger.audit(type="trial.succeeded"))
    for past in (
        ("--position", first.position),
        ("--as-of", first.occurred_at.isoformat()),
        ("--known-at", first.recorded_at.isoformat()),
    ):
        assert cli.json("experiment best", 1, *past) == trials[:1]
    then = ("--position", first.position)
    assert cli.json("experiment trials", 1, *then) == trials[:1]
    assert cli.json("experiment show", 1, *then)[0]["state"] == "running"
    assert cli.json("experiment list", *then)[0]["trials"] == {"succeeded": 1}
    assert (
        "were then no"
        in cli("experiment", "best", 1, "--position", first.position - 1, status=1).stderr
    )


def test_without_wait_it_says_that_no_worker_is_alive_and_any_worker_runs_it(cli, write, ledger):
    started = cli("experiment", "start", write(max_trials=3))
    assert started.stdout == "1\n" and "no worker is alive" in started.stderr
    cli("worker", "--until-idle")
    assert ledger.experiment(1).show().trials == {"succeeded": 3}


def test_trials_that_wait_for_ever_are_told_what_blocks_them(cli, write, ledger, eventually):
    cli.start("worker", stderr=subprocess.DEVNULL)
    eventually(ledger.port.workers)
    assert "big enough" in cli("experiment", "start", write(job={"gpus": 64})).stderr
    assert "too-big: trial 0:" in cli("experiment", "show", 1).stdout
    assert "it needs 64 GPUs" in cli("why", "1.0").stdout
    cli("site", "drain", "local", "--reason", "new disks")
    assert cli("experiment", "start", write()).stdout == "2\n"
    [reason] = cli.json("experiment show", 2)[0]["reasons"]
    assert reason["code"] == "draining" and "new disks" in reason["message"]


@pytest.mark.parametrize(
    ("job", "options", "words"),
    [
        ({"cpus": 3}, ["--slots", 2], "can never run on this machine: it needs 3 CPUs"),
        ({"tags": "fast"}, [], "lacks the tag fast"),
        ({}, ["--site", "far"], "no site 'far'"),
    ],
)
def test_wait_refuses_at_once_what_can_never_fit(cli, write, ledger, job, options, words):
    ledger.set_policy(backoff=0)
    refused = cli("experiment", "start", write(job=job), "--wait", *options, status=1)
    assert words in refused.stderr and ledger.experiments() == []


def test_wait_gives_up_on_a_limit_that_no_trial_fits_under(cli, write, ledger):
    ledger.set_limits("max_run_res.ncpus=[o:PBS_ALL=1]")
    file = write(job={"cpus": 2})
    refused = cli("experiment", "start", file, "--wait", "--slots", 2, status=1)
    assert "can never run" in refused.stderr and ledger.experiment(1).show().state == "stopped"


def test_the_exit_status_is_1_if_no_trial_succeeds_and_the_cause_is_shown(cli, write):
    file = write("echo no such data set >&2; exit 3", max_trials=2)
    failed = cli("experiment", "start", file, "--wait", status=1)
    assert "2 failed" in failed.stdout and "    no such data set" in failed.stderr


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_ctrl_c_stops_it_so_that_it_can_be_resumed(
    cli, write, ledger, workdir, until_trial, number
):
    process = until_trial(2, "start", write(GATED, max_trials=4))
    process.send_signal(number)
    assert "jobledger experiment resume 1 --wait" in process.communicate(timeout=60)[1]
    shown = ledger.experiment(1).show()
    assert (process.returncode, shown.state) == (130, "stopped")
    assert shown.trials == {"succeeded": 2, "cancelled": 1}
    open_gate(workdir)
    assert cli.json("experiment resume", 1, "--wait")[0]["trials"] == {"succeeded": 4}
    assert (workdir / "ran").read_text().split() == ["0", "1", "2", "2", "3"]


@pytest.mark.parametrize("events", [0, 15, 70, 160])
def test_after_kill_9_a_resume_loses_no_trial_and_numbers_none_twice(
    cli, write, ledger, workdir, eventually, events
):
    ledger.set_policy(backoff=0)
    (workdir / "gate").write_text("29")
    file = write(GATED, max_trials=30, concurrency=3)
    killed = cli.start("experiment", "start", file, "--wait", stderr=subprocess.DEVNULL)
    began = eventually(lambda: list(ledger.audit(type="experiment.started")))[0].position
    eventually(lambda: ledger.port.head() >= began + events)
    killed.kill(), killed.wait()
    before = ledger.experiment(1).trials()
    open_gate(workdir)
    cli("experiment", "resume", 1, "--wait")
    after = ledger.experiment(1).trials()
    assert [(t.number, t.state) for t in after] == [(n, "succeeded") for n in range(30)]
    assert [(t.job, t.parameters) for t in before] == [
        (t.job, t.parameters) for t in after[: len(before)]
    ]
    assert all(trial.value == trial.parameters["x"] and trial.steps == 1 for trial in after)
    assert len({trial.job for trial in after}) == ledger.count() == 30
    assert len(list(ledger.audit(type="trial.proposed"))) == 30 and ledger.verify().ok


@pytest.mark.parametrize("tuner", ["random", "tpe"])
def test_a_seeded_experiment_run_one_trial_at_a_time_repeats_exactly_even_across_a_kill(
    cli, write, ledger, workdir, until_trial, tuner
):
    ledger.set_policy(backoff=0)
    # TPE's first ten trials are random, so the kill comes after those.
    start = ("start", write(GATED, max_trials=16), "--tuner", tuner, "--seed")
    for seed in (7, 7, 8):
        cli("experiment", *start, seed, "--wait")
    killed = until_trial(12, *start, 7)
    killed.kill(), killed.wait()
    open_gate(workdir)
    cli("experiment", "resume", 4, "--wait")
    assert outcome(ledger, 1) == outcome(ledger, 2) == outcome(ledger, 4) != outcome(ledger, 3)
    assert [attempt.state for attempt in ledger.attempts("4.12")] == ["failed", "succeeded"]


def test_after_a_crash_failed_trials_are_run_again_in_bulk_and_keep_their_numbers(
    cli, write, ledger, workdir, until_trial
):
    ledger.set_policy(backoff=0)
    command = f"case $JOBLEDGER_TRIAL in 0) exit;; 1|2|3) test -e fixed || exit 1;; esac; {GATED}"
    killed = until_trial(5, "start", write(command, max_trials=7))
    killed.kill(), killed.wait()
    failed = ledger.experiment(1).trials("failed")
    assert [trial.number for trial in failed] == [0, 1, 2, 3]
    open_gate(workdir), (workdir / "fixed").touch()
    resumed = cli("experiment", "resume", 1, "--rerun-failed", "--wait")
    assert "1 trial stayed failed, such as 1.0" in resumed.stderr
    trials = ledger.experiment(1).trials()
    assert [trial.state for trial in trials] == ["failed", *["succeeded"] * 6]
    assert [(t.job, t.parameters) for t in trials[:4]] == [(t.job, t.parameters) for t in failed]


def test_a_trial_prints_100_000_metrics_and_none_is_dropped(cli, write, ledger, sql):
    file = write("seq -f 'jobledger-step: %.0f' 100000; echo jobledger-final: 1", max_trials=1)
    cli("experiment", "start", file, "--wait")
    assert ledger.experiment(1).curve(0).values == list(range(1, 100_001))
    assert len(list(ledger.audit(type="trial.reported"))) < 500
    assert sql("SELECT length(body) FROM jobledger.trials")[0][0] < 1000
    shown = cli("experiment", "trials", "1.0").stdout
    assert "100,000" in shown and len(shown.splitlines()) < 30


@both_ways
def test_set_stop_and_resume_change_the_plan_and_every_event_has_words(cli, write, ledger, workdir):
    (workdir / "space.json").write_text('{"y": {"_type": "choice", "_value": [1, 2, 3]}}')
    cli("experiment", "start", write(max_trials=9, target=-1))
    limits = ("--concurrency", 2, "--max-trials", "none", "--max-duration", "2h")
    [now] = cli.json("experiment set", 1, *limits, "--search-space", "space.json")
    assert (now["max_trials"], now["max_duration_seconds"], now["target"]) == (None, 7200, -1)
    assert [list(trial.parameters) for trial in ledger.experiment(1).trials()] == [["x"], ["y"]]
    assert "is stopped" in cli("experiment", "stop", 1, "--reason", "lunch").stdout
    assert (
        "until `jobledger experiment resume 1`" in cli("experiment", "set", 1, "--target", 2).stderr
    )
    cli("experiment", "resume", 1, "--max-trials", 2, "--wait")
    assert "raise that limit" in cli("experiment", "resume", 1, status=1).stderr
    assert "already finished" in cli("experiment", "stop", 1, status=1).stderr
    asked = ledger.start_experiment(search_space=SPACE).ask()
    asked.stop()
    ledger.start_experiment(write(job={"inputs": "space.json"})).stop()
    ledger.set_policy(keep_sandboxes=0, keep_rerun_sandboxes=0)
    ledger.clean()
    audit = cli("audit", "--type", "experiment.*", "--type", "trial.*").stdout
    for words in ("max trials unset", "max duration 2h", "from trial 1 on", "resumed: lunch", "y="):
        assert words in audit
    assert all(type in audit for type in EVENTS if type.startswith(("experiment.", "trial.")))


@pytest.mark.parametrize(
    ("line", "status", "words"),
    [
        ("show 7", 1, "no experiment 7"),
        ("trials 7.1", 1, "no experiment 7"),
        ("stop fit", 2, "not an experiment's id"),
        ("set 1", 2, "say what to change"),
        ("start none.yaml", 2, "No such file"),
        ("start e.json --max-duration 5", 2, "unit"),
        ("start e.json --tuner anneal", 2, "the nearest is tpe"),
        ("start e.json --target nan", 2, "finite"),
        ("start e.json --slots 2", 2, "add --wait"),
    ],
)
def test_bad_input_names_its_cause_and_starts_nothing(cli, write, ledger, line, status, words):
    write()
    assert words in cli("experiment", *line.split(), status=status).stderr
    assert ledger.experiments() == []


def test_parameters_and_names_stay_text_in_tables_and_csv(cli, ledger):
    evil = "=cmd()\x1b[2J\n"
    nested = {"_name": "sgd", "rate": {"_type": "choice", "_value": [-1]}}
    options = {evil: evil, "state": "mine", "optimizer": nested}
    space = {name: {"_type": "choice", "_value": [value]} for name, value in options.items()}
    trial = ledger.start_experiment(search_space=space, name=evil).ask()
    trial.report(1, **{evil: 1}), trial.report(0, **{evil: 2})
    trial.finish({"default": 1, "=other": 2})
    for line in ("list", "show 1", "trials 1", "trials 1.0", "best 1", "list --csv"):
        printed = cli("experiment", *line.split()).stdout
        assert "\x1b" not in printed and r"=cmd()\x1b[2J\n" in printed
    [row] = csv.DictReader(io.StringIO(cli("experiment", "trials", 1, "--csv").stdout))
    assert row[r"param.=cmd()\x1b[2J\n"] == r"'=cmd()\x1b[2J\n"
    assert (row["state"], row["param.state"], row["metric.=other"]) == ("succeeded", "mine", "2.0")
    assert (row["param.optimizer"], row["param.optimizer.rate"]) == ("sgd", "-1")


def test_a_terminal_gets_a_live_picture_in_which_a_name_is_only_text(cli, write, workdir):
    # A slow machine draws seldom, so the last trials wait until the plot has been seen.
    gate = f"cd {workdir}; echo >> begun; until [ $(wc -l < begun) -lt 7 -o -e seen ]"
    file = write(
        f"({gate}; do sleep 0.05; done); {ECHO}", max_trials=8, name="[red]\x1b[2J", seed=1
    )
    ours, theirs = pty.openpty()
    env = os.environ | {"TERM": "xterm", "COLUMNS": "100", "LINES": "30"}
    process = cli.start(
        "experiment", "start", file, "--wait", stdout=subprocess.DEVNULL, stderr=theirs, env=env
    )
    os.close(theirs)
    drawn = b""
    with suppress(OSError), open(ours, "rb", buffering=0) as terminal:
        while piece := terminal.read(65536):
            drawn += piece
            if "└──".encode() in drawn:
                (workdir / "seen").touch()
    assert process.wait() == 0 and rb"Experiment 1 ([red]\x1b[2J)" in drawn
    assert "└──" in drawn.decode() and b"\x1b[2J" not in drawn


KUBEFLOW = """\
experimentName: replicas
trialConcurrency: 1
maxExecDuration: 1h
maxTrialNum: 2
trainingServicePlatform: kubeflow
searchSpacePath: space.json
useAnnotation: false
tuner:
  builtinTunerName: TPE
  classArgs: {optimize_mode: maximize}
trial:
  codeDir: code
  worker: {replicas: 1, command: sh train.sh, gpuNum: 0, cpuNum: 1, memoryMB: 128, image: fit}
  ps: {replicas: 1, command: sleep 600, gpuNum: 0, cpuNum: 1, memoryMB: 128, image: fit}
kubeflowConfig:
  operator: tf-operator
  apiVersion: v1alpha2
  storage: nfs
  nfs: {server: nfs.invalid, path: /export}
"""


@pytest.fixture
def nni_config(workdir):
    (workdir / "nni/code").mkdir(parents=True)
    (workdir / "nni/config.yml").write_text(KUBEFLOW)
    (workdir / "nni/space.json").write_text(json.dumps(SPACE))
    (workdir / "nni/code/train.sh").write_text(
        'echo "$TF_CONFIG"; cat "$NNI_SYS_DIR/parameter.cfg"; echo\n'
        'record=\'{"parameter_id": 0, "type": "FINAL", "sequence": 0, "value": "\'$PARAM_x\'"}\'\n'
        "echo \"NNISDK_MEb'$record'\"\n"
    )
    return "nni/config.yml"


def test_an_nni_kubeflow_configuration_runs_on_this_machine(cli, ledger, nni_config):
    assert "--site local" in cli("experiment", "start", nni_config, status=2).stderr
    [ended] = cli.json("experiment start", nni_config, "--site", "local", "--wait", "--slots", 2)
    values = [trial.parameters["x"] for trial in ledger.experiment(1).trials()]
    assert (ended["trials"], ended["best"]["value"]) == ({"succeeded": 2}, max(values))
    assert all(word in ledger.logs("1.1").decode() for word in ('"ps"', repr(values[1])))


def test_the_code_directory_is_shipped_only_to_kubernetes(cli, ledger, nni_config, write, workdir):
    cli("site", "add", "cluster", "--executor", "kubernetes")
    cli("experiment", "start", nni_config, "--site", "cluster")
    cli("experiment", "start", write(job={"site": "cluster", "image": "fit", "chdir": "nni/code"}))
    cli("experiment", "start", nni_config, "--site", "local")
    jobs = [cli.json("show", f"{number}.0")[0] for number in (1, 2, 3)]
    assert [job["spec"]["chdir"] for job in jobs] == ["code", "code", str(workdir / "nni/code")]
    assert [len(job.sandboxes or ()) for job in ledger.port.jobs(["1", "2", "3"])] == [1, 1, 0]


def test_the_digits_example_learns_and_stops_a_poor_trial_early(cli, ledger, monkeypatch):
    monkeypatch.setenv("PATH", f"{os.path.dirname(sys.executable)}:{os.environ['PATH']}")
    file = EXAMPLES / "digits/experiment.yaml"
    [ended] = cli.json("experiment start", file, "--wait", "--max-trials", 11, timeout=170)
    assert ended["best"]["value"] > 0.9 and ended["best"]["steps"] == 40
    assert ended["trials"].keys() == {"succeeded", "stopped"}
    assert all(trial.last < 0.95 for trial in ledger.experiment(1).trials("stopped"))
