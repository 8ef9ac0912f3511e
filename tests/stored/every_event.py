"""Drives a new ledger until it holds every event type. `make_every_event.sh` runs this."""

import gzip
import json
import re
import shutil
import subprocess
import sys
import time
from pathlib import Path

from jobledger import JobSpec, Ledger
from jobledger.domain.job.reports import Queueing, Return
from jobledger.domain.registry import EVENTS
from tests.engine.conftest import Puppet
from tests.stored.answers import answers

TRUE = JobSpec(command=["true"])
SPACE = {"x": {"_type": "uniform", "_value": [0, 1]}}


def jl(*words):
    command = [sys.executable, "-m", "jobledger", *map(str, words)]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def write(name, text):
    Path(name).write_text(text if isinstance(text, str) else json.dumps(text))
    return name


def until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def expiring(ledger):
    """These come first, so that a cleaning takes their files and no others."""
    write("old.txt", "old input\n")
    ledger.submit(JobSpec(name="cleaned", command="cat old.txt; false", inputs="old.txt"))
    trial = JobSpec(command="echo final metric: 1", inputs="old.txt")
    ledger.start_experiment(search_space=SPACE, trial=trial, max_trials=1, seed=1)
    steps = {"only": {"command": "true", "inputs": ["old.txt"]}}
    ledger.start_pipeline(write("old.json", {"steps": steps}))
    ledger.work(until_idle=True)
    ledger.set_policy(keep_output=0, keep_rerun_sandboxes=0, reason="no room")
    ledger.clean()
    ledger.set_policy(keep_output=None, keep_rerun_sandboxes=None)


def jobs(ledger):
    write("in.txt", "some input\n")
    copy = JobSpec(name="copy", command="tee out.txt < in.txt", inputs="in.txt", outputs="out.txt")
    first = ledger.submit(copy, key="first")
    ledger.submit(JobSpec(name="sum", function="math:hypot", args=[3, 4], labels={"é": "ü"}))
    ledger.submit(JobSpec(command="echo attempt $JOBLEDGER_ATTEMPT; exit 3", retries=1))
    jl(
        "submit",
        "--site",
        "local",
        write("array.sh", "#!/bin/sh\n#SBATCH --array=1-2 -o /dev/null\ntrue\n"),
    )
    held = jl("submit", "--hold", "--after", first.id, "--", "true").strip()
    ledger.release(held, reason="ready")
    ledger.cancel(held, reason="by mistake")
    ledger.rerun(held)
    ledger.work(until_idle=True)


def another_scheduler(ledger):
    ledger.set_policy(stall_after=2)
    sent, unsent = (ledger.submit(TRUE).id for _ in range(2))
    first = Puppet(ledger.port.another(), hands_over=True)
    first.claim()
    first.sync(Queueing(sent, 1, "4711", "Priority"), Return(unsent, 1, "the queue is full"))
    ledger.cancel(unsent)
    until(lambda: ledger.port.tidy() or ledger.job(sent).state == "stalled")
    ledger.set_policy(stall_after=15)
    first.leave()
    second = Puppet(ledger.port.another(), hands_over=True)
    second.sync()
    ledger.cancel(sent)
    second.end(sent)
    second.leave()


def sites(ledger):
    ledger.add_site("annex", cpus=4)
    ledger.set_site("annex", cpus=8, allow_owners="*")
    ledger.set_site("local", storage="storage")
    ledger.drain_site("annex", reason="repairs")
    ledger.ban_site("annex", reason="it loses jobs")
    ledger.open_site("annex")
    ledger.set_policy(quarantine_jobs=2, quarantine_owners=2)
    ids = [ledger.submit(JobSpec(command="true", site="annex", owner=o)).id for o in ("bob", "cat")]
    hole = Puppet(ledger.port.another(), site="annex")
    for id in hole.claim():
        hole.end(id, cause="exit-code")
    ledger.cancel(*ids)
    ledger.open_site("annex", reason="mended")
    hole.leave()


def imports(ledger):
    said = "user=dan group=lab jobname=fit queue=short ctime=1700000000 start=1700000060"
    write(
        "accounting",
        "11/14/2023 22:13:20;Q;7.server;queue=short\n"
        f"11/14/2023 22:24:20;E;7.server;{said} Resource_List.ncpus=4 end=1700000660 "
        "Exit_status=0\n",
    )
    write("mistake", "11/14/2023 22:30:00;D;8.server;requestor=dan@login\n")
    for name in ("n1", "n2"):
        write(name, f"{name}\n     state = free\n     np = 8\n     ntype = cluster\n\n")
    write(
        "qstat",
        "Job Id: 9.server\n    Job_Owner = dan@login\n    job_state = R\n    queue = short\n"
        "    ctime = Tue Nov 14 22:13:20 2023\n    mtime = Tue Nov 14 22:14:20 2023\n"
        "    stime = Tue Nov 14 22:14:20 2023\n    resources_used.walltime = 00:10:00\n",
    )
    files = "accounting", "mistake", "qstat", "n1", "n2"
    ledger.import_history(*files, site="far", timezone="UTC", dialect="torque")
    ledger.retract("mistake")
    ledger.retract("n2")


def experiments(ledger):
    asked = ledger.start_experiment(search_space=SPACE, early_stop="halving", seed=1, name="asked")
    for value in (0.25, 9):
        with asked.ask() as trial:
            trial.report(value)
            if not trial.should_stop():
                trial.finish(value)
    asked.ask().fail("it diverged")
    asked.change(max_trials=9, reason="enough")
    asked.stop()

    trial = JobSpec(command="echo final metric: 0.5")
    run = ledger.start_experiment(search_space=SPACE, trial=trial, max_trials=1, seed=1)
    worker = Puppet(ledger.port.another())
    until(lambda: worker.sync(wants_pending=True) and run.trials())
    worker.leave()
    run.stop(reason="overnight")
    run.resume()
    ledger.work(until_idle=True)


def pipelines(ledger):
    steps = {
        "fit": {
            "command": "echo '{\"error\": 0.1}' > report.json",
            "property_files": {"report": "report.json"},
            "retry": {"most": 1, "interval": "0s"},
            "cache": True,
        },
        "good": {
            "if": "steps.fit.files.report.error < parameters.limit",
            "then": {"publish": {"register": {"group": "line"}}},
            "else": {"give-up": {"fail": "too poor"}},
        },
        "check": {"command": "test -e mended"},
    }
    file = write("line.json", {"parameters": {"limit": 0.5}, "steps": steps})
    ledger.set_policy(infrastructure_retries=0)
    run, worker = ledger.start_pipeline(file), Puppet(ledger.port.another())
    for order in worker.orders():
        worker.end(order.job, cause="lost" if order.spec.name == "fit" else "exit-code")
    worker.sync(wants_pending=True)
    worker.leave()
    run.stop(reason="to mend it")
    write("mended", "")
    run.retry(reason="mended")
    ledger.work(until_idle=True)
    ledger.review_model("line", 1, "Approved", reason="it fits")


def rules_and_access(ledger):
    ledger.set_limits("max_run=[u:PBS_GENERIC=4],[u:bob=1]", reason="fairness")
    ledger.unset_limits("max_run=[u:bob]")
    # Both are ended, so that no secret of theirs that works is stored.
    ledger.create_token("bob", "submitter")
    ledger.revoke_token("bob", reason="he left")
    ledger.add_webhook("chat", "https://hooks.example.invalid/chat", type="job.failed")
    ledger.reset_webhook("chat", after=0)
    ledger.rotate_webhook("chat")
    ledger.remove_webhook("chat", reason="too noisy")


def store(folder):
    try:
        with Ledger.open() as ledger:
            ledger.set_policy(backoff=0)
            for part in (expiring, jobs, another_scheduler, sites, imports, experiments, pipelines):
                part(ledger)
            rules_and_access(ledger)
            if missing := EVENTS.keys() - {event.type for event in ledger.audit()}:
                sys.exit(f"every_event.py has yet to cause {', '.join(sorted(missing))}")
            files = {"checkpoint.json": jl("checkpoint")}
            files["answers.json"] = json.dumps(answers(ledger))
            ledger.export("export")
        files["export"] = Path("export").read_text()
        dump = ["pg_dump", "--inserts", "--no-owner", "--no-privileges", jl("db", "url").strip()]
        # These lines are for psql, or for one version of PostgreSQL.
        unportable = r"(?m)^(\\.*|--.*|SET transaction_timeout.*|)\n"
        files["dump.sql"] = re.sub(unportable, "", subprocess.check_output(dump, text=True))
    finally:
        jl("db", "stop")
    shutil.rmtree(folder, ignore_errors=True)
    Path(folder).mkdir(parents=True)
    for name, text in files.items():
        Path(folder, f"{name}.gz").write_bytes(gzip.compress(text.encode(), mtime=0))
