"""Metrics, health checks and logs."""

import asyncio
import json
import time
from types import SimpleNamespace
from urllib.error import HTTPError
from urllib.request import Request, urlopen

from prometheus_client.parser import text_string_to_metric_families

from jobledger import JobSpec, State
from jobledger.adapters.http.server.census import Census
from tests.adapters.sinks.conftest import Inbox
from tests.conftest import Served

TRUE = JobSpec(command="true")


def get(served, path, token=None, method="GET"):
    headers = {"Authorization": f"Bearer {token}"} if token else {}
    try:
        answer = urlopen(Request(served.url + path, headers=headers, method=method))
    except HTTPError as error:
        answer = error
    with answer:
        return answer.status, answer.read().decode()


def scrape(served):
    families = text_string_to_metric_families(get(served, "/metrics", served.token)[1])
    return {
        (sample.name.removeprefix("jobledger_"), *sample.labels.values()): sample.value
        for family in families
        for sample in family.samples
    }


def test_metrics_tell_the_state_of_the_ledger(ledger, served, cli, eventually):
    ledger.submit(JobSpec(command="true", array="1-3", hold=True)), ledger.submit(TRUE)
    first = scrape(served)
    jobs = {state: first["jobs", state] for state in State}
    assert jobs == dict.fromkeys(State, 0) | {"held": 3, "waiting": 1}
    assert (first["log_head",], first["workers", "local", "alive"]) == (ledger.port.head(), 0)
    with Inbox() as down:
        ledger.add_webhook("hook", down.url, after=2)
        cli.start("worker")
        wanted = {
            ("jobs", "succeeded"): 1,
            ("jobs", "waiting"): 0,
            ("workers", "local", "alive"): 1,
        }
        wanted |= {("follower_lag_events", name): 0 for name in ("hashes", "timeline")}
        eventually(lambda: time.sleep(0.2) or scrape(served).items() >= wanted.items())
        found = scrape(served)
        assert found["webhook_lag_events", "hook"] == ledger.port.head() - 2
        assert found["webhook_failures", "hook"] > 0
        ledger.remove_webhook("hook")


def test_metrics_need_a_token_that_may_read(ledger, served):
    viewer, site = (
        ledger.create_token("v", "viewer"),
        ledger.create_token("w", "worker", site="local"),
    )
    tokens = None, site.token, viewer.token
    assert [get(served, "/metrics", token)[0] for token in tokens] == [401, 403, 200]


def test_no_request_can_make_up_a_label(served):
    for number in range(3):
        get(served, f"/v1/jobs/{number + 1}", served.token)
        get(served, f"/nowhere-{number}", method="PURGE")
    found = scrape(served)
    assert {key[1:]: n for key, n in found.items() if key[0] == "http_requests_total"} == {
        ("GET", "/v1/jobs/{id}", "404"): 3,
        ("other", "other", "404"): 3,
    }
    assert found["http_request_duration_seconds_count", "GET", "/v1/jobs/{id}"] == 3


def test_a_slow_count_is_rationed_and_its_age_is_told():
    counted = []

    def count(wanted):
        counted.append(wanted.state)
        time.sleep(0.1 if State.SUCCEEDED in wanted.state else 0)
        return dict.fromkeys(wanted.state, engine.at)

    async def scrapes():
        census = Census(SimpleNamespace(run=lambda _, work: asyncio.to_thread(work, engine)))
        for engine.at in (1, 1, 2):
            found = await census.counts(engine.at)
            await asyncio.sleep(0.5)
        return found

    engine = SimpleNamespace(count=count, head=lambda: engine.at)
    found = asyncio.run(scrapes())
    assert (found[State.RUNNING].jobs, found[State.SUCCEEDED].jobs, len(counted)) == (2, 1, 5)
    assert found[State.RUNNING].age < 0.5 <= found[State.SUCCEEDED].age


def test_health_checks_need_no_token_and_reveal_nothing(served, server, sql, eventually):
    assert get(served, "/healthz") == get(served, "/readyz") == (200, "ok\n")
    [(name,)] = sql("SELECT current_database()")
    server.execute(f"ALTER DATABASE {name} ALLOW_CONNECTIONS false")
    server.execute(
        f"SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE datname = '{name}'"
    )
    eventually(lambda: get(served, "/readyz")[0] == 503)
    assert json.loads(get(served, "/readyz")[1])["detail"] == "not ready"
    assert get(served, "/healthz") == (200, "ok\n")
    server.execute(f"ALTER DATABASE {name} ALLOW_CONNECTIONS true")
    eventually(lambda: get(served, "/readyz")[0] == 200)


def test_the_server_logs_each_request_with_its_actor_and_no_secret(ledger, cli, capfd):
    served = Served(cli)
    ann, site = (
        ledger.create_token("ann", "viewer"),
        ledger.create_token("w", "worker", site="local"),
    )
    ledger.submit(TRUE)
    cli("worker", "--until-idle", env=served.env(site.token))
    get(served, "/healthz")
    get(served, f"/v1/jobs/1?token={ann.token}")
    get(served, f"/v1/jobs/{ann.token}", ann.token)
    get(served, "/v1/jobs/1", ann.token)
    logged = capfd.readouterr().err
    assert not [token for token in (ann.token, site.token) if token[16:] in logged]
    lines = [line for line in map(json.loads, logged.splitlines()) if "route" in line]
    assert [(line["actor"], line["path"], line["status"]) for line in lines[-3:]] == [
        (None, "/v1/jobs/1", 401),
        ("ann", f"/v1/jobs/jl_{ann.id}_***", 400),
        ("ann", "/v1/jobs/1", 200),
    ]
    routes = {line["route"] for line in lines}
    assert "/v1/port/join" in routes and not routes & {
        "/v1/port/sync",
        "/v1/port/watch",
        "/healthz",
    }


def test_a_log_of_text_cannot_be_forged_and_debug_shows_the_routine(cli, capfd):
    served = Served(cli, "--log-format", "text", "--log-level", "debug")
    get(served, "/healthz"), get(served, "/a%0Aforged%1B")
    first, second = capfd.readouterr().err.splitlines()
    assert " - GET /healthz 200 " in first and r"GET /a\nforged\x1b 404" in second


def test_a_worker_logs_json_on_request(ledger, cli):
    ledger.submit(TRUE)
    said = cli("worker", "--until-idle", "--log-format", "json").stderr
    joined, left = map(json.loads, said.splitlines())
    assert (joined["level"], joined["site"], left["ended"]) == ("info", "local", {"succeeded": 1})
    assert joined["worker"] == left["worker"] == ledger.attempts(1)[0].worker
    assert cli("worker", "--until-idle", "--log-level", "warning").stderr == ""
