"""Users' text stays text, roles hold, and other web sites are kept out."""

import json
import re
from itertools import product
from pathlib import Path

import pytest
import requests
from playwright.sync_api import expect

from jobledger import JobSpec
from jobledger.adapters.console.app import _PAGES

HTML = "\"'><img class=planted src=x onerror=alert(1)></textarea></title></pre>"


def test_html_in_users_text_stays_text_on_every_page(console, cli):
    script = 'echo "$0"; echo "$0" >&2; exit 1'
    cli("submit", "--name", HTML, "--label", f"note={HTML}", "--", "sh", "-c", script, HTML)
    cli("limit", "set", "max_run=[u:PBS_GENERIC=4]", "--reason", HTML)
    space = {HTML: {"_type": "choice", "_value": [HTML, "plain"]}}
    trial = {"command": ["sh", "-c", 'echo "final metric: 1"']}
    plan = {"name": HTML, "goal": "minimize", "tuner": "grid", "search_space": space}
    Path("experiment.json").write_text(json.dumps(plan | {"trial": trial}))
    cli("experiment", "start", "experiment.json")
    steps = {"check": {"if": "parameters.p == parameters.p", "then": {"only": {"fail": HTML}}}}
    Path("pipeline.json").write_text(
        json.dumps({"name": HTML, "parameters": {"p": HTML}, "steps": steps})
    )
    cli("pipeline", "start", "pipeline.json")
    cli("submit", "--account", HTML, "--", "true")
    cli("worker", "--until-idle")

    page = console()
    for path, moment in product(_PAGES, ("", "&as_of=now", "&known_at=now")):
        page.goto(f"{path.replace('{id}', '1')[1:]}?by=account{moment}")
        expect(page.locator(".waiting-for")).to_have_count(0)
        expect(page.locator(".planted")).to_have_count(0)
        if path != "/activity":
            assert "<img class=planted" in page.locator("body").inner_text(), path
    for name in ("name", "label", "owner", HTML):
        page.goto(f"jobs?{requests.compat.urlencode({name: HTML})}")
        expect(page.locator(".planted")).to_have_count(0)


@pytest.fixture
def session(served):
    """Logs in without a browser, and gives what sends a form."""

    def log_in(token=served.token):
        client = requests.Session()
        client.trust_env = False
        page = client.post(f"{served.url}/console/login", {"token": token})
        client.csrf = re.search(r'name="csrf" value="(.*?)"', page.text)[1]
        client.cancel = lambda query="", csrf=client.csrf, **options: client.post(
            f"{served.url}/console/jobs{query}",
            {"action": "cancel", "job": 1, "csrf": csrf},
            **options,
        )
        return client

    return log_in


def test_a_form_from_elsewhere_changes_nothing(session, ledger):
    ledger.submit(JobSpec(command=["true"]))
    client = session()
    assert client.cancel(csrf="").status_code == 403
    assert client.cancel(csrf=session().csrf).status_code == 403
    assert client.cancel(headers={"Origin": "https://elsewhere.example"}).status_code == 403
    assert "the past cannot be changed" in client.cancel("?as_of=2024-01-01").text
    assert ledger.counts() == {"waiting": 1}
    assert "Cancelled 1 job." in client.cancel().text


def test_roles_hold(session, served, ledger, cli):
    cli("run", "--", "sh", "-c", "echo $((6 * 7))secret")
    ledger.submit(JobSpec(command=["true"]))
    assert "42secret" in session().get(f"{served.url}/console/jobs/1").text
    for role in ("viewer", "submitter"):
        client = session(ledger.create_token("colleague", role).token)
        for path in _PAGES:
            assert (
                "42secret"
                not in client.get(f"{served.url}/console{path}".replace("{id}", "1")).text
            )
        client.post(
            f"{served.url}/console/jobs", {"action": "cancel", "job": 2, "csrf": client.csrf}
        )
        assert ledger.job(2).state == "waiting"
        everything = {"action": "cancel", "scope": "all", "csrf": client.csrf}
        theirs = f"{served.url}/console/jobs?owner={ledger.job(2).owner}"
        assert client.post(theirs, everything).status_code == 403


def test_a_session_ends_with_its_token_or_at_logout(session, served, ledger):
    grant = ledger.create_token("colleague", "viewer")
    revoked, leaving = session(grant.token), session()
    assert grant.token not in str(revoked.cookies)
    ledger.revoke_token(grant.id)
    leaving.post(f"{served.url}/console/logout", {"csrf": leaving.csrf})
    for client in (revoked, leaving):
        for path in _PAGES:
            assert "/console/login?next=" in client.get(f"{served.url}/console{path}").url


def test_login_refuses_a_bad_token_and_leads_nowhere_else(session, served):
    client, login = session(), f"{served.url}/console/login"
    assert client.post(login, {"token": "jl_wrong"}).status_code == 401
    away = f"{login}?next=//elsewhere.example"
    answer = client.post(away, {"token": served.token}, allow_redirects=False)
    assert answer.headers["location"] == "/console/"


def test_a_strange_host_is_refused_and_scripts_come_only_from_here(session, served):
    client, login = session(), f"{served.url}/console/login"
    assert client.get(login, headers={"Host": "elsewhere.example"}).status_code == 421
    policy = client.get(login, headers={"Host": "localhost"}).headers["content-security-policy"]
    assert "script-src 'self';" in policy and "frame-ancestors 'none'" in policy
