"""The whole port, through the client. Each test names the operations that it takes over HTTP."""

import os
import socket
import threading
from contextlib import closing
from datetime import UTC, datetime
from itertools import islice

import pytest
from msgspec import Raw

from jobledger import BadInput, JobSpec, Ledger, Refused
from jobledger.adapters.http import wire
from jobledger.adapters.http.link import Link
from jobledger.adapters.http.remote import RemotePort
from jobledger.domain.errors import Forbidden, Removed
from jobledger.domain.pipeline.definition import Definition, Step
from jobledger.engine import operations
from jobledger.engine.access.roles import ROLES
from jobledger.engine.past.messages import UsageQuery
from tests.adapters.importer.test_import import T, life
from tests.adapters.sinks.conftest import Inbox

TRUE = JobSpec(command=["true"])
_CLAIMED = set()


def crosses(names):
    _CLAIMED.update(names.split())
    return pytest.mark.parametrize("crossing", [names.split()], ids=["all"], indirect=True)


@pytest.fixture
def crossing(request, way, monkeypatch):
    """Fails a test that does not send the server all that it says it does."""
    sent, send, follow = set(), Link.send, RemotePort.follow

    def sending(link, path, *rest):
        sent.add(path.removeprefix(wire.PREFIX).partition("?")[0])
        return send(link, path, *rest)

    monkeypatch.setattr(Link, "send", sending)
    # It has no route, being made of `audit` and `watch`.
    monkeypatch.setattr(RemotePort, "follow", lambda *given: sent.add("follow") or follow(*given))
    yield
    assert (set(request.param) - sent if way == "http" else sent) == set()


def test_every_operation_that_a_token_may_use_crosses_http_in_a_test_here():
    assert {name for name in operations.names() if ROLES[name]} == _CLAIMED


def test_the_other_operations_need_the_database_itself(ledger, way, workdir, server, sql):
    assert {name for name in ROLES if not ROLES[name]} == {"past.grant_views", "proof.restore"}
    ledger.submit(TRUE)
    ledger.export("all.jsonl")
    said = "needs the database itself" if way == "http" else None
    with pytest.raises(Forbidden if said else Refused, match=said):
        ledger.restore("all.jsonl")
    with pytest.raises(Forbidden if said else BadInput, match=said):
        ledger.port.past.grant_views("public")


@crosses("""
    submit policy put_sandbox sandboxes sites join sync leave put_file read_file detail steps
    jobs page newest count control why tidy head now""")
def test_jobs_with_files_run_and_are_found(ledger, workdir, crossing):
    data = os.urandom(5 << 20)
    (workdir / "dätä.bin").write_bytes(data)
    line = "cp dätä.bin out.bin; printf '\\377é'"
    copy = ledger.submit(JobSpec(command=line, inputs="dätä.bin", outputs="out.bin", name="解析"))
    array = ledger.submit(JobSpec(command=["true"], array="1-3", labels={"run": "7"}))
    assert [change.state for change in ledger.hold(f"{array.id}[2]", reason="wait")] == ["held"]
    ledger.port.tidy()
    ledger.work(until_idle=True)
    assert (ledger.output(copy.id, "out.bin"), ledger.logs(copy.id)) == (data, b"\xff\xc3\xa9")
    assert [each.assigned for each in ledger.port.sandboxes()] == [True]
    assert ledger.wait(copy.id) == [ledger.job(copy.id)] == list(ledger.jobs(name="解*"))
    assert ledger.counts(labels={"run": "7"}, since="1h ago") == {"held": 1, "succeeded": 2}
    assert ledger.why("2[2]").reasons[0].code == "held"
    [newest] = ledger.newest(*ledger.select(), 1)
    assert (newest.job.id, newest.counts) == ("2", {"held": 1, "succeeded": 2})
    assert ledger.port.head() == len(list(ledger.audit()))


@crosses("audit follow watch live_output workers")
def test_events_and_output_are_followed_while_a_job_runs(ledger, workdir, eventually, crossing):
    gate = workdir / "gate"
    job = ledger.submit(JobSpec(command=f"echo early; until [ -e {gate} ]; do sleep 0.05; done"))
    worker = ledger.worker()
    with Ledger.open() as reader, closing(reader.audit(job=job.id, follow=True)) as events:
        assert [event.type for event in islice(events, 2)][1] == "job.sanity-passed"
        (thread := threading.Thread(target=worker.run, args=[True])).start()
        try:
            assert [event.type for event in islice(events, 2)] == ["job.matched", "job.started"]
            assert eventually(lambda: ledger.logs(job.id)) == b"early\n"
            assert [each.worker for each in ledger.port.workers()] == [worker.id]
        finally:
            gate.touch()
            thread.join()
        assert next(events) == ledger.history(job.id)[-1]


@crosses("""
    past.catch_up past.count past.page past.newest past.time_of past.sites past.workers
    past.compare past.rebuild replay rebuild""")
def test_the_past_is_read_and_the_tables_are_mended(ledger, sql, crossing):
    ledger.submit_many([TRUE, TRUE])
    ledger.work(until_idle=True)
    matched = ledger.history(1)[2]
    then, past = {"position": matched.position}, ledger.port.past
    assert past.catch_up(wait=True).is_done
    assert ledger.counts(**then) == ledger.replay(**then).jobs == {"waiting": 1, "matched": 1}
    assert [job.state for job in ledger.jobs(**then)] == ["matched", "waiting"]
    assert [each.job.id for each in ledger.newest(*ledger.select(**then), 1)] == ["2"]
    assert past.time_of(ledger.cut(**then)) == round(matched.recorded_at.timestamp() * 1e6)
    assert [site.name for site in ledger.sites(**then)] == ["local"]
    assert [joined.pid for joined in past.workers(ledger.cut(**then)).values()] == [os.getpid()]
    sql("UPDATE jobledger.jobs SET owner = 'x' WHERE number = 1")
    sql("DELETE FROM jobledger.attempts WHERE number = 2")
    assert past.compare().jobs == ("2",)
    assert ledger.rebuild().differing == ("1", "2")
    assert ledger.rebuild().differences == 0


@crosses("""
    imports.deliver imports.listing imports.retract resolve past.usage past.what_if
    past.allocations past.totals""")
def test_a_history_is_imported_summed_simulated_and_retracted(ledger, workdir, crossing):
    (workdir / "log").write_text("".join(life(1, T) + life(2, T + 10, 1, "bob")))
    for _ in range(2):
        ledger.import_history("log", site="far", timezone="UTC")
    job = ledger.job("far:2.server")
    assert (job.owner, job.state, job.exit_code) == ("bob", "failed", 1)
    assert job.started_at == datetime.fromtimestamp(T + 70, UTC)
    rows = ledger.usage("owner,day", timezone="UTC").rows
    assert [(row["owner"], str(row["day"])) for row in rows] == [
        ("ann", "2023-11-14"), ("bob", "2023-11-14")
    ]  # fmt: skip
    assert [row["allocated_core_hours"] for row in rows] == [pytest.approx(4 / 6)] * 2
    assert [each.failed for each in ledger.port.past.totals(UsageQuery(("owner",)))] == [0, 1]
    assert ledger.port.past.allocations([job.id], ledger.cut()) == {job.id: 4}
    compared = ledger.what_if({"sites": {"far": {"cpus": 4}}}, runs=True, site="far")
    assert [run.changed.wait for run in compared.runs] == [0, 590]
    [only] = ledger.imports()
    ledger.retract(only.id, reason="the wrong cluster")
    assert ledger.count() == 0


def test_a_what_if_files_error_names_its_line(ledger, workdir, way):
    ledger.submit(TRUE)
    (workdir / "changes.yaml").write_text("order: fcfs\nremove_sites: [mars]\n")
    with pytest.raises(BadInput, match=r"changes\.yaml:2: remove_sites: there is no site 'mars'"):
        ledger.what_if("changes.yaml")


@crosses("proof.catch_up proof.tree_head proof.verify proof.export")
def test_a_ledger_is_signed_verified_and_exported(ledger, workdir, server, sql, crossing):
    ledger.submit(JobSpec(command="head -c 6000000 /dev/urandom", array="1-2"))
    ledger.submit_many([JobSpec(command=["true"], hold=True)] * 50)
    ledger.work(until_idle=True)
    while ledger.port.proof.catch_up():
        pass
    checkpoint = ledger.checkpoint()
    assert ledger.verify(checkpoint).ok
    ledger.export("all.jsonl")
    ledger.export("anonymous.jsonl", anonymise=True)
    assert b"urandom" not in (workdir / "anonymous.jsonl").read_bytes()
    with Ledger.open(empty := server.create()) as copy:
        copy.restore("all.jsonl")
        assert copy.verify(checkpoint).ok
        assert copy.logs("1[2]") == ledger.logs("1[2]")
        assert list(copy.audit()) == list(ledger.audit())
    server.drop(empty)
    sql("UPDATE jobledger.blobs SET data = 'x' WHERE chunk = 1")
    assert not ledger.verify(checkpoint).ok
    with pytest.raises(Refused, match="digest"):
        ledger.export("damaged.jsonl")
    assert not (workdir / "damaged.jsonl").exists()
    with pytest.raises(Refused, match="damaged"):
        ledger.logs("1[1]")


@crosses("""
    set_policy limits change_limits add_sites set_site backlog
    access.identity access.grant access.tokens access.revoke""")
def test_settings_sites_and_tokens_are_changed(ledger, crossing):
    assert ledger.set_policy(owner_shares={"ann": 2}, checks_off=("input-sandbox",)).backfill
    assert ledger.policy().owner_shares == {"ann": 2}
    for wrong in ({"retries": -1}, {"retries": object()}, {"backoff": float("nan")}):
        with pytest.raises(BadInput):
            ledger.set_policy(**wrong)
    ledger.add_site("annex", cpus=4)
    assert len(ledger.set_limits("max_run=[u:PBS_GENERIC=4]", site="annex")) == 1
    assert ledger.drain_site("annex", reason="repairs").state == "draining"
    assert ledger.site("annex").allows(ledger.port.access.identity().name)
    assert ledger.port.backlog("annex").site == ledger.site("annex")
    made = ledger.create_token("nodes", "worker", site="annex")
    assert [each.id for each in ledger.revoke_token("nodes", reason="lost")] == [made.id]
    assert (ledger.tokens()[-1].state, ledger.tokens()[-1].reason) == ("revoked", "lost")


@crosses("retention.clean retention.keep_up")
def test_old_output_is_cleaned_away(ledger, crossing):
    ledger.submit(JobSpec(command="echo hello"))
    ledger.work(until_idle=True)
    ledger.set_policy(keep_output=0, reason="no room")
    assert not ledger.port.retention.keep_up()
    cleaned = ledger.clean()
    assert (cleaned.job_output.first, cleaned.terms[0].reason) == (["1"], "no room")
    with pytest.raises(Removed, match="under the policy"):
        ledger.logs(1)


@crosses("""
    experiments.start experiments.ask experiments.tell experiments.steer experiments.get
    experiments.trial experiments.trials experiments.best experiments.curve
    experiments.overview experiments.overviews""")
def test_an_experiment_is_asked_told_and_stopped(ledger, crossing):
    space = {"x": {"_type": "uniform", "_value": [0, 1]}}
    experiment = ledger.experiment(ledger.start_experiment(search_space=space).id)
    first, second = experiment.ask(), experiment.ask()
    first.report(0.5)
    experiment.tell(first, 0.25)
    assert experiment.tell(second, float("nan")).state == "failed"
    assert experiment.best() == experiment.trial(0) == experiment.trials()[0]
    assert experiment.curve(0).values == [0.5]
    assert experiment.stop().state == ledger.experiments()[0].state == "stopped"


@crosses("""
    feeds.subscribe feeds.save feeds.subscriptions feeds.reset_subscription feeds.lags
    feeds.drop_subscription feeds.add_webhook feeds.webhook feeds.webhooks feeds.reset_webhook
    feeds.retry_webhook feeds.rotate_webhook feeds.remove_webhook""")
def test_subscriptions_and_webhooks_keep_their_positions(ledger, crossing):
    ledger.submit(TRUE)
    assert list(ledger.subscribe("s", job=1, follow=False)) == ledger.history(1)
    assert [each.lag for each in ledger.subscriptions()] == [0]
    assert ledger.reset_subscription("s").lag == ledger.port.feeds.lags().head
    ledger.drop_subscription("s")
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        added = ledger.add_webhook("w", f"http://127.0.0.1:{deaf.getsockname()[1]}/")
        assert ledger.rotate_webhook("w").secret != added.secret
        assert ledger.reset_webhook("w", after=2).position == ledger.webhook("w").position == 2
        assert ledger.retry_webhook("w").url == ledger.remove_webhook("w").url == added.url
    assert ledger.webhooks() == ledger.subscriptions() == []


@crosses(
    """feeds.subscribe feeds.save feeds.subscriptions feeds.reset_subscription
    feeds.drop_subscription feeds.lags feeds.add_webhook feeds.webhook feeds.webhooks
    feeds.reset_webhook feeds.retry_webhook feeds.rotate_webhook feeds.remove_webhook"""
)
def test_feeds(ledger, crossing):
    ledger.submit(TRUE)
    assert list(ledger.subscribe("s", follow=False)) == list(ledger.audit())
    assert ledger.reset_subscription("s", after=1) == ledger.subscriptions()[0]
    ledger.drop_subscription("s")
    assert ledger.subscriptions() == []
    with Inbox() as down:
        made = ledger.add_webhook("hook", down.url, after=1)
        assert ledger.rotate_webhook("hook").secret != made.secret
        assert ledger.reset_webhook("hook", after=2).position == 2
        assert ledger.retry_webhook("hook").url == ledger.webhook("hook").url == down.url
        assert ledger.port.feeds.lags().webhooks == {"hook": ledger.port.head() - 2}
        assert (ledger.remove_webhook("hook").name, ledger.webhooks()) == ("hook", [])


@crosses("backlog")
def test_the_backlog_says_how_many_pilots_are_wanted(ledger, crossing):
    ledger.add_site("hpc", executor="slurm", options={"pilots": "2"})
    ledger.submit(JobSpec(command=["true"], walltime="1m"))
    assert ledger.port.backlog("hpc").wanted == 1


@crosses(
    """pipelines.start pipelines.stop pipelines.retry pipelines.get pipelines.status
    pipelines.statuses pipelines.steps pipelines.models pipelines.lineage pipelines.review"""
)
def test_a_pipeline_runs_and_registers_a_model(ledger, crossing):
    request = b'{"ModelPackageGroupName": "g", "Score": {"Get": "Steps.fit.Result"}}'
    fit = Step("fit", job=JobSpec(function="math:hypot", args=[3, 4]).to_spec())
    run = ledger.start_pipeline(Definition((fit, Step("register", "RegisterModel", Raw(request)))))
    assert run.stop(reason="too early").state == "stopped"
    run.retry()
    assert run.work().state == ledger.pipelines()[0].state == "succeeded"
    assert [step.needs for step in run.steps()] == [[], ["fit"]]
    assert ledger.review_model("g", 1, "Approved") == ledger.models()[0]
    assert ledger.lineage("g", 1).sources[1].values == {"Steps.fit.Result": 5}
