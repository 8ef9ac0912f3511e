"""Stored events are for ever: `golden/` holds the bytes of each type and version, as stored.

To write the file of a new type or version, add a sample below and run

    UPDATE_GOLDEN=1 pytest tests/store/test_codec.py

That rewrites only the newest version of each type. A released file must never change.
"""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from msgspec import Raw

from jobledger.domain import imports, webhook
from jobledger.domain.capacity import Resources
from jobledger.domain.errors import Refused
from jobledger.domain.event import Fact
from jobledger.domain.experiment import events as experiment
from jobledger.domain.experiment.plan import Plan, Stopping, Tuning
from jobledger.domain.job import events as job
from jobledger.domain.job.events import Cause, File, Outcome, Problem
from jobledger.domain.job.spec import Array, Dependency, Origin, Script, Spec
from jobledger.domain.job.work import Placement, PropertyFile
from jobledger.domain.ledger import Context, LedgerCreated
from jobledger.domain.pipeline import events as pipeline
from jobledger.domain.pipeline.definition import Branch, Retry, Step
from jobledger.domain.policy.events import LimitSet, LimitUnset, PolicyChanged, Rule
from jobledger.domain.registry import EVENTS, UPCASTERS
from jobledger.domain.retention import Term
from jobledger.domain.site import events as site
from jobledger.domain.site.description import Description, Directory, FileServer, Grid
from jobledger.domain.token import TokenGranted, TokenRevoked
from jobledger.domain.trial import events as trial
from jobledger.domain.worker import WorkerJoined, WorkerLeft
from jobledger.store import codec, log
from jobledger.store.database import Database

GOLDEN = Path(__file__).parent / "golden"
#: The database stamps an event with no earlier a time than it occurred at, so this fixes both.
AT = 4_102_444_800_000_000
ACTOR = "alice"

DIGEST = "ab" * 32
TERM = Term("keep_output", 86400.0, "ann", AT, "full")
AFTER = Dependency("afterok", "41[7]")
CAPACITY = Resources(8, 1 << 34, 1)
OUTCOME = Outcome(1, 9, 1.5, 4096, (File("output", "a.txt", 3, DIGEST, "cut"),), Raw(b'{"n":1}'))
SCRIPT = Script(
    dialect="slurm", digest=DIGEST, name="run.sh", torque=True, cpus=4, nodes=2, tasks=2,
    cpus_per_task=2, join="stdout", left_at_home=("stderr",), append=True, umask=0o22,
    signal="USR1", signal_lead=60, signal_target="script",
)  # fmt: skip
SPEC = Spec(
    function="m:f", args=Raw(b"[1]"), kwargs=Raw(b'{"k":2}'), command=("echo", "é\n"),
    script=SCRIPT, name="fit", cpus=4, memory=1024, gpus=1, walltime=1.5, sites=("local",),
    banned_sites=("far",), array=Array(((1, 9, 2),), 2), after=(AFTER,), singleton=True,
    priority=5, start_after=AT, hold=True, retries=2, never_twice=True, input_sandbox=("in",),
    input_data=("/vo/in",), outputs=("out",), output_data=("/vo/out",), chdir="/data",
    fresh_directory=True, env={"A": "1"}, inherit_env=("B",), secrets=("C",), stdin="i",
    stdout="o", stderr="e", owner="ann", group="lab", setup="test", vo="vo", type="user",
    account="grant", project="p", queue="short", labels={"k": "v"},
    origin=Origin("slurm", "run.sh", ("--qos=low",)),
)  # fmt: skip
SIGHTING = job.Sighting(
    AT, True, "ann", "lab", "fit", "grant", "p", "short", 4, 1024, 1, 1.5, "n1/0-3", "271",
    "bob@login", True, True, 1,
)  # fmt: skip
RULE = Rule("max_run", "u", "PBS_GENERIC", 1024, "mem", True, "far")
DESCRIPTION = Description(
    executor="slurm", options={"host": "login"}, arch="x86_64", os="linux", os_release="rhel",
    os_version="9", tags=("ssd",), cpus=8, memory=1024, gpus=1, resources={"matlab": 2},
    walltime=60.0, grids=(Grid("batch", "login", "slurm", "compute", {"idleNodes": 1}),),
    directories=(
        Directory("sharedStorage", "/data", True, (FileServer("file:///data", "get"),)),
    ),
    profiles={"env": {"A": "1"}, "pegasus": {"cores": 2}}, extensions={"x-a": "1"},
)  # fmt: skip
PLAN = Plan(
    Raw(b'{"lr":{"_type":"uniform","_value":[0,1]}}'), Spec(command=("fit",)), "fit",
    Tuning("tpe", 7, {"n_startup_trials": 5}), Stopping("halving", 2, 4), "maximize", "accuracy",
    0.99, 2, 100, 3600.0, Origin("nni", "config.yml"),
)  # fmt: skip
STEP = Step(
    "Train", "Training", Raw(b'{"a":{"Get":"Parameters.Depth"}}'), Spec(account="grant"), None,
    ("Split",), Branch("Good", True), (PropertyFile("r", "r.json", "report"),),
    (Retry(("Step.THROTTLING",), 2.0, 3.0, 4, 60.0),), True, 3600.0,
)  # fmt: skip
SAMPLES = {
    event.TYPE: Fact(AT, event, 2 if event.TYPE.startswith("job.") else None, "command-1")
    for event in (
        job.Submitted(SPEC, "ann", "lab", DIGEST[:20], "nightly", 3, SIGHTING),
        job.SanityPassed(("description", "identity")),
        job.SandboxAssigned((f"SB:{DIGEST}",)),
        job.Held("not yet", SIGHTING),
        job.Released("now"),
        job.Blocked((AFTER,)),
        job.DependencyMet(AFTER),
        job.Matched("local", "worker-1"),
        job.Dispatched("far", "4711_3"),
        job.Delayed("Resources"),
        job.Adopted("worker-2"),
        job.Returned("stopping"),
        job.Started(SIGHTING),
        job.Stalled(AT),
        job.Revived(),
        job.Succeeded(OUTCOME, SIGHTING),
        job.AttemptFailed(Cause.NODE, "node down", AT, OUTCOME, SIGHTING),
        job.Failed(
            Cause.EXIT_CODE, "exit 1", OUTCOME, (Problem("identity", "no group"),), AFTER, SIGHTING
        ),
        job.Cancelled("not needed", OUTCOME, SIGHTING),
        job.Rerun("mended"),
        job.ReportRefused("ended", "job is cancelled", Cause.SIGNAL, OUTCOME),
        job.OutputRemoved(TERM),
        job.SandboxesRemoved(TERM),
        experiment.ExperimentSandboxesRemoved(TERM),
        pipeline.PipelineSandboxesRemoved(TERM),
        job.ArrayFilled(),
        job.Observed("far", "4711[3]"),
        job.Queued(SIGHTING),
        job.SeenRunning(SIGHTING, OUTCOME),
        job.Retracted(("import-1:7",), "wrong site"),
        imports.ImportStarted("far", "20160614", "pbs-accounting"),
        imports.ImportFinished(378, 1, ((AT, AT),)),
        imports.ImportRetracted("wrong site"),
        site.NodesObserved((site.Node("n1", "free", 20, 1 << 36, 2, ("fast",), "new disk"),)),
        site.DialectSet("torque"),
        site.SiteRetracted(("import-1:1",)),
        job.ArrayStarted(),
        job.ArrayEnded(3, 2, 1),
        site.SiteAdded("local", CAPACITY, ("ann",), "/storage"),
        site.OwnersChanged(("bob",), ("ann",)),
        site.StorageChanged("/storage"),
        PolicyChanged({"retries": 1, "checks_off": ["identity"]}),
        LimitSet((RULE,), "the disks are slow"),
        LimitUnset((RULE,), "mended"),
        site.SiteChanged(("cpus", "tags"), Description(cpus=4), DESCRIPTION),
        site.SiteDrained("upgrade"),
        site.SiteBanned("eats jobs"),
        site.SiteOpened("mended"),
        site.Quarantined(
            "n1", (site.Evidence("41[7]", 2, "ann", "n1", Cause.SIGNAL, AT, 0.5, 1),), AT, 3
        ),
        site.QuarantineLifted("n1", "job 42 succeeded there"),
        job.Excused(("far", "local/n1"), (Cause.EXIT_CODE,)),
        experiment.ExperimentStarted(PLAN, "ann", DIGEST[:20], f"SB:{DIGEST}"),
        experiment.ExperimentChanged(("max_trials",), Plan(max_trials=9), 4, "promising"),
        experiment.ExperimentStopped("over budget"),
        experiment.ExperimentResumed("new budget"),
        experiment.ExperimentFinished("it has had its 9 trials"),
        trial.TrialProposed(Raw(b'{"lr":0.1}'), "42"),
        trial.TrialReported((0.5, None), {"loss": (2.0, 1.0)}, {1: 0.5}),
        trial.TrialMeasured(0.9, {"loss": None}),
        trial.TrialSucceeded(0.9, -0.9),
        trial.TrialStoppedEarly("worse than the median"),
        trial.TrialFailed("it reported no final metric"),
        trial.TrialCancelled("experiment 1 was stopped", True),
        trial.TrialRerun("mended"),
        trial.TrialReleased(),
        TokenGranted("ann", "worker", AT, "lab", "far"),
        TokenRevoked("it leaked"),
        webhook.WebhookAdded("https://example.org:8443", 17, ("job.failed", "site.*"), True),
        webhook.WebhookReset(17),
        webhook.WebhookRotated(86400.0),
        webhook.WebhookRemoved("it was replaced"),
        pipeline.PipelineCreated(
            "abalone",
            "k3x9",
            "ann",
            DIGEST[:20],
            2,
            {"Depth": 5},
            Placement("far", {"s3://b": "/data"}, {"old": "new"}, True),
            Origin("sagemaker", "p.json"),
        ),
        pipeline.PipelineStarted(),
        pipeline.PipelineEnded("failed", "step Train: job 42 failed"),
        pipeline.PipelineRetried("Train", "new data"),
        pipeline.StepPlanned(STEP, (0,), (2,), {"Split": 0}, f"SB:{DIGEST}"),
        pipeline.StepUnblocked(),
        pipeline.StepResolved(Raw(b'{"Parameters.Depth":5}')),
        pipeline.StepStarted("42", 3, DIGEST),
        pipeline.StepFaulted("job 42 failed", AT),
        pipeline.StepDecided(True),
        pipeline.StepSucceeded(
            Raw(b'{"JobId":"42"}'), {"r": DIGEST}, {"a": DIGEST}, {"b": DIGEST}, "1.1"
        ),
        pipeline.StepFailed("job 42 failed"),
        pipeline.StepSkipped("the condition Good was false"),
        pipeline.StepCancelled("stopped"),
        pipeline.StepPassedOn(2),
        pipeline.StepReset(1, True),
        pipeline.ModelRegistered("abalone", 2, "1.4", "ann", "Approved", Raw(b'{"a":1}')),
        pipeline.ModelReviewed("Rejected", "bob", "drifts"),
        WorkerJoined("local", "ann", "node1", 4242, CAPACITY, (42,)),
        WorkerLeft("stopped"),
        LedgerCreated("0f8fad5b-d9cb-469f-a165-70867728950e", "jobledger"),
        Context("ann", "lab", "login1", "/home/ann", {"PATH": "/bin"}, "/home/ann/code"),
    )
}


def newest(type):
    return len(UPCASTERS.get(type, ())) + 1


def golden(type, version):
    return GOLDEN / f"{type}.v{version}.json"


def read(type, version):
    return codec.decode(1, "stream", 1, type, golden(type, version).read_bytes().rstrip(b"\n"))


VERSIONS = [(type, version + 1) for type in EVENTS for version in range(newest(type))]


@pytest.fixture(scope="module")
def stored(server):
    """The bytes that a real append stores for each sample."""
    server.execute(f"DROP ROLE IF EXISTS {ACTOR}")
    server.execute(f"CREATE ROLE {ACTOR} LOGIN SUPERUSER")
    url = server.create()
    database = Database(re.sub("user=[^&]*", f"user={ACTOR}", url))
    database.set_up(lambda: None)
    batch = log.Batch()
    for type, fact in SAMPLES.items():
        batch.add(type, 1, fact)
    log.append(database, batch)
    states = dict(database.rows("SELECT topic, state FROM jobledger.ledger_events"))
    database.close()
    server.drop(url)
    server.execute(f"DROP ROLE {ACTOR}")
    if os.environ.get("UPDATE_GOLDEN"):
        for type, state in states.items():
            golden(type, newest(type)).write_bytes(state + b"\n")
    return states


@pytest.mark.parametrize("type", EVENTS)
def test_an_event_is_stored_as_its_golden_bytes_and_read_back_whole(type, stored):
    assert stored[type] + b"\n" == golden(type, newest(type)).read_bytes()
    event = read(type, newest(type))
    assert (event.fact, event.recorded_at, event.actor) == (SAMPLES[type], AT, ACTOR)
    assert codec.encode([event.fact]) == codec.encode([SAMPLES[type]])


def test_every_version_of_every_type_has_a_golden_file_that_can_be_read():
    assert set(GOLDEN.iterdir()) == {golden(*each) for each in VERSIONS}
    for type, version in VERSIONS:
        assert isinstance(read(type, version).fact.data, EVENTS[type])


def test_an_unknown_type_asks_for_an_upgrade():
    with pytest.raises(Refused, match="upgrade"):
        codec.decode(1, "job-1", 1, "job.teleported", golden("job.held", 1).read_bytes())


# The registry is fixed once a process has begun, so a later release needs a process of its own.
LATER_RELEASE = """
from jobledger.domain.registry import UPCASTERS

UPCASTERS["job.held"] = [
    lambda old: {"words": old["reason"].split()},
    lambda old: {"reason": "-".join(old["words"])},
]

from jobledger import Ledger

with Ledger.open() as ledger:
    ledger.hold(2, reason="written later")
    print(ledger.job(1).message, ledger.job(2).message, sep=",")
"""


def test_old_events_are_upcast_on_reading_and_newer_ones_ask_for_an_upgrade(ledger, sql):
    ledger.submit_many([Spec(command=("true",))] * 2)
    ledger.hold(1, reason="written earlier")
    done = subprocess.run([sys.executable, "-c", LATER_RELEASE], capture_output=True, text=True)
    assert done.stdout == "written-earlier,written later\n", done.stderr
    assert ledger.job(1).message == "written earlier"
    with pytest.raises(Refused, match=r"job\.held version 3.*upgrade"):
        ledger.job(2)
