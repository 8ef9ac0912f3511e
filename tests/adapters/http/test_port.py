"""The port over HTTP: who may do what, and what they may see."""

import io
import os
import signal
import time

import pytest
from msgspec import Raw, json

from jobledger import JobSpec, Ledger
from jobledger.adapters.http.problems import TooLarge
from jobledger.domain.errors import BadInput, Forbidden, Unauthenticated, Unreachable
from jobledger.domain.event import PRESENT
from jobledger.domain.job.reports import End
from jobledger.domain.job.spec import Array, Dependency, Script, Spec
from jobledger.engine import operations
from jobledger.engine.access.guard import Guard
from jobledger.engine.access.roles import ROLES
from jobledger.engine.messages import Piece, SiteChange, Sync
from tests.engine.conftest import Puppet


@pytest.fixture
def holder(ledger, served):
    """Gives a ledger over HTTP, with a new token."""
    ledger.port.set_site(SiteChange("local", allow=("ann", "bob")))

    def open_as(name, role="submitter", **fields):
        return served.open(ledger.create_token(name, role, **fields).token)

    return open_as


def test_every_operation_has_its_roles_and_every_rule_its_operation():
    assert sorted(ROLES) == sorted(operations.names())
    rules = {name for name in dir(Guard) if name[0] != "_"} - {"call", "is_mine"}
    assert rules <= {name.replace(".", "_") for name in ROLES}


def test_only_the_first_start_prints_a_token_and_the_ledger_holds_no_secret(served, ledger, sql):
    assert served.url.startswith("http://127.0.0.1:")
    served.process.terminate()
    assert served.process.wait(15) in (0, -signal.SIGTERM)
    assert served.start()["token"] is None
    assert served.open().count() == 0
    stored = repr(
        sql("SELECT state FROM jobledger.ledger_events") + sql("TABLE jobledger.token_hashes")
    )
    assert served.token.split("_", 2)[2] not in stored


def test_a_token_ends_when_it_expires_or_is_revoked(ledger, served, holder):
    brief, ann = holder("cat", expires="1s"), holder("ann")
    assert brief.count() == ann.count() == 0
    served.open().revoke_token("ann", reason="left")
    with pytest.raises(Unauthenticated, match="revoked"):
        ann.count()
    time.sleep(1)
    with pytest.raises(Unauthenticated, match="expired"):
        brief.count()
    with pytest.raises(Unauthenticated):
        served.open(served.token[:-1] + "!").count()
    assert [token.state for token in ledger.tokens()] == ["valid", "expired", "revoked"]
    assert [event.type for event in ledger.audit(type="token.*")][-1] == "token.revoked"


def test_the_tokens_identity_is_the_actor_the_owner_and_the_group(ledger, holder, sql):
    job = holder("ann", group="lab").submit(JobSpec(command="true"))
    assert (job.owner, job.group) == ("ann", "lab")
    assert {event.actor for event in ledger.history(job.id)} == {"ann"}
    [(state,)] = sql(
        "SELECT state FROM jobledger.ledger_events ORDER BY notification_id DESC LIMIT 1"
    )
    assert json.decode(state)["via"] == next(ledger.audit()).actor
    assert holder("eve", "operator").submit(JobSpec(command="true", owner="bob")).owner == "bob"


@pytest.mark.parametrize("fields", [{"owner": "bob"}, {"group": "admins"}, {"priority": 1024}])
def test_a_submitter_cannot_pass_for_another_or_jump_the_queue(ledger, holder, fields):
    with pytest.raises(Forbidden, match="only an operator"):
        holder("ann").submit(JobSpec(command="true", **fields))
    assert ledger.count() == 0


def test_a_submitter_changes_only_their_own_jobs(ledger, holder):
    ann, bob = holder("ann"), holder("bob")
    ann.submit(JobSpec(command="true")), bob.submit(JobSpec(command="true", array="1-2"))
    for attempt in (
        lambda: ann.cancel(1, 2),
        lambda: ann.hold("2[1]"),
        lambda: ann.cancel(owner="bob"),
    ):
        with pytest.raises(Forbidden):
            attempt()
    assert [change.id for change in ann.cancel(state="waiting")] == ["1"]
    assert ledger.count(state="waiting") == 2
    assert ann.cancel(9)[0].error == "there is no job 9"


def test_a_submitter_reads_only_their_own_files_environment_and_output(ledger, holder, workdir):
    ann, bob, viewer = holder("ann"), holder("bob"), holder("vic", "viewer")
    (workdir / "in.txt").write_text("input")
    command = 'cp in.txt out.txt; echo "$KEY"; echo "$KEY" >&2; exit 1'
    ann.submit(JobSpec(command=command, env={"KEY": "hunter2"}, inputs="in.txt", outputs="out.txt"))
    ann.submit(JobSpec(function="os:getenv", args=["KEY"], env={"KEY": "hunter2"}))
    ledger.work(until_idle=True)
    assert (ann.logs(1), ann.output(1, "out.txt"), ann.result(2)) == (
        b"hunter2\n",
        b"input",
        "hunter2",
    )
    detail = ledger.port.detail("1", PRESENT)
    digests = [*detail.job.sandboxes, *(file.digest for file in detail.attempts[0].outcome.files)]
    own = bob.submit(JobSpec(command="true")).id
    for other in (bob, viewer):
        port = other.port
        seen = json.encode(
            [
                *(ask(id, PRESENT) for ask in (port.detail, port.steps, port.why) for id in "12"),
                port.jobs(["1"]), port.page(other.filter(), None), port.newest(other.filter(), 9),
                [event.data for event in other.audit() if event.data.get("user") != "bob"],
                port.sandboxes(),
            ]
        ).decode()  # fmt: skip
        assert "KEY" in seen
        assert not [each for each in ("hunter2", os.environ["PATH"], *digests) if each in seen]
        for read in (
            lambda o=other: o.logs(1),
            lambda o=other: o.result(2),
            lambda o=other: o.output(1, "out.txt"),
        ):
            with pytest.raises(Forbidden):
                read()
        for job in ("1", own, None):
            for digest in digests:
                with pytest.raises(Forbidden):
                    list(port.read_file(digest, 0, job))
    ledger.set_policy(checks_off=["input-sandbox"])
    with pytest.raises(Forbidden, match="no sandbox"):
        bob.submit(JobSpec(command="true", inputs=digests[0]))
    with pytest.raises(BadInput, match="not a digest"):
        bob.submit(Spec(command=("sh",), script=Script("pbs", digest=digests[1])))


@pytest.mark.parametrize(
    "fields",
    [
        {"array": Array(((1, 5, 0),))},
        {"array": Array(((0, 10**9, 1),))},
        {"array": Array(())},
        {"array": Array(((1, 5, 1), (2, 3, 1)))},
        {"after": (Dependency("afterok", "1\n"),)},
        {"cpus": 10**30},
        {"walltime": 1e300},
        {"args": Raw(b"7")},
    ],
)
def test_a_spec_that_would_trouble_workers_is_refused(ledger, holder, fields):
    with pytest.raises(BadInput):
        holder("ann").submit(Spec(command=("true",), **fields))
    assert ledger.count() == 0


def test_no_path_in_a_request_is_looked_up_outside_storage(holder):
    ann = holder("ann")
    there, absent = ("/" + "../" * 20 + name for name in ("etc/passwd", "etc/passwx"))
    first, second = (ann.submit(JobSpec(command="true", output_data=p)) for p in (there, absent))
    assert first.message.replace("passwd", "passwx") == second.message


def test_a_worker_reports_only_on_attempts_that_it_holds(ledger, holder, workdir):
    (workdir / "in.txt").write_text("input")
    for _ in range(2):
        holder("ann").submit(JobSpec(command="true", inputs="in.txt"))
    one, two = (Puppet(holder("nodes", "worker", site="local").port) for _ in range(2))
    [order], now = one.orders(1), ledger.port.now()
    for words in (
        {"reports": [End("1", 1, now)]},
        {"reports": [End("2", 1, now)]},
        {"output": [Piece("1", 1, "stdout", 0, b"forged")]},
        {"streamed": [("1", 1)]},
    ):
        with pytest.raises(Forbidden, match="never given"):
            two.port.sync(Sync(two.name, 9, **words))
    for attempt in (
        lambda: two.port.sync(Sync(one.name, 9)),
        lambda: two.port.leave(one.name, "forged"),
        lambda: list(two.port.read_file(order.sandboxes[0], 0, "1")),
        lambda: two.port.detail("1", PRESENT),
        lambda: list(two.port.live_output("1", 1, "stdout", 0)),
        lambda: Puppet(two.port, site="far"),
        lambda: Puppet(holder("bob").port),
        lambda: Puppet(holder("bob").port, only=(2,)),
    ):
        with pytest.raises(Forbidden):
            attempt()
    assert b"input" in b"".join(one.port.read_file(order.sandboxes[0], 0, "1"))
    assert [(job.state, job.owner) for job in two.port.jobs(["1"])] == [("matched", None)]
    ledger.cancel(1)
    one.end("1")
    assert ledger.history(1)[-1].type == "job.report-refused"


def test_two_servers_can_share_one_workers_syncs(ledger, db):
    ledger.submit(JobSpec(command="true", array="1-9"))
    worker = Puppet(ledger.port)
    assert len(worker.claim(1)) == 1
    ledger.set_limits("max_run=[u:PBS_GENERIC=2]")
    with Ledger.open() as other:
        worker.port = other.port
        worker.sync()
    worker.port = ledger.port
    assert len(worker.claim()) == 1


def test_a_submitter_can_run_their_own_job_with_no_database(ledger, served, holder, cli):
    env = served.env(ledger.create_token("ann", "submitter").token)
    assert (
        cli("run", "--", "sh", "-c", 'echo "${JOBLEDGER_TOKEN:-no token}"', env=env).stdout
        == "no token\n"
    )
    assert "needs the database itself" in cli("db", "url", env=env, status=1).stderr
    assert "takes the role operator" in cli("verify", env=env, status=1).stderr


def test_an_idle_worker_stays_alive_in_silence_and_wakes_for_a_job(
    ledger, served, cli, eventually, sql
):
    ledger.set_policy(stall_after=3)
    env = served.env(ledger.create_token("nodes", "worker", site="local").token)
    for _ in range(6):
        cli.start("worker", env=env)
    eventually(lambda: len(ledger.port.workers()) == 6)
    time.sleep(1)
    [(before,)] = sql("SELECT sum(renewals) FROM jobledger.leases")
    time.sleep(5)
    assert all(each.alive for each in ledger.port.workers())
    assert sql("SELECT sum(renewals) FROM jobledger.leases")[0][0] - before < 15
    job = ledger.submit(JobSpec(command="true"))
    assert ledger.wait(job.id, timeout=20)[0].state == "succeeded"


def test_large_files_cross_whole_and_larger_ones_are_refused(ledger, served):
    remote, data = served.open(), os.urandom(9 << 20)
    digest, size = remote.port.put_file(io.BytesIO(data))
    assert (size, b"".join(remote.port.read_file(digest))) == (len(data), data)
    assert b"".join(remote.port.read_file(digest, 5)) == data[5:]
    ledger.set_policy(max_sandbox_size=1000)
    with pytest.raises(TooLarge, match="1000 B at most"):
        remote.port.put_sandbox(None, io.BytesIO(data))
    assert remote.count() == 0


def test_a_server_that_is_down_is_unreachable_and_is_found_again(served, cli):
    remote = served.open()
    assert remote.count() == 0
    served.process.kill()
    served.process.wait()
    with pytest.raises(Unreachable, match="Check that the server runs"):
        remote.count()
    cli("list", env=served.env(), status=3)
    served.start()
    assert remote.count() == 0
