import requests

from jobledger.domain.event import Fact
from jobledger.domain.job import events
from jobledger.domain.job.events import Sighting
from tests.engine.past.conftest import Scheduler


def test_an_imported_job_that_asked_for_no_cpus_holds_those_that_it_was_given(ledger, served):
    scheduler, at = Scheduler(ledger.port), 1_465_898_400 * 10**6
    started = Fact(at + 1, events.Started(Sighting(at, cpus=12)))
    unasked, asked = scheduler.facts(at), scheduler.facts(at, at + 1, cpus=5)
    scheduler.deliver({1: [*unasked, started], 2: [*unasked, started], 3: asked})
    with requests.Session() as browser:
        browser.trust_env = False
        browser.post(f"{served.url}/console/login", {"token": served.token})
        page = browser.get(f"{served.url}/console/sites").text
    assert "<strong>29</strong> CPUs held, by 3 jobs" in page
