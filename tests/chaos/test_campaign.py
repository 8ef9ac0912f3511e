"""A short campaign, and what the checker makes of its evidence once that is tampered with."""

import re
import subprocess
import sys

import psycopg
import pytest

from chaos.checker import evidence
from chaos.checker.verdict import RULES
from chaos.faults import KINDS
from tests.conftest import REPOSITORY

pytestmark = [pytest.mark.timeout(600), pytest.mark.xdist_group("chaos")]


@pytest.fixture(scope="module")
def short_run(campaign):
    return campaign(f"--seed 7 --jobs 800 --faults {len(KINDS)} --workers 2 --clients 2 --rate 120")


@pytest.fixture(scope="module")
def loaded(short_run, server):
    with psycopg.connect(server.url("postgres")) as connection:
        evidence.read(connection, short_run[1])
        connection.commit()
        yield connection


def test_every_kind_of_fault_lands_and_violates_nothing(short_run):
    done, _ = short_run
    assert done.returncode == 0, done.stdout
    for kind in KINDS:
        assert re.search(rf"(?m)^{kind} +1 ", done.stdout), done.stdout
    for work in ("never-twice jobs", "array elements", "trials", "pipeline steps", "imported jobs"):
        assert re.search(rf"[1-9][\d,]* {work}", done.stdout), done.stdout


def drop(where):
    return f"DELETE FROM log WHERE {where}"


def double(where, stream="stream"):
    return f"""INSERT INTO log SELECT position + 1000000, {stream}, version, type, body
               FROM log WHERE {where}"""


def change(type, path, value):
    return f"""UPDATE log SET body = jsonb_set(body, '{{data,{path}}}', '{value}')
               WHERE type = '{type}'"""


def retype(old, new):
    return f"UPDATE log SET type = '{new}' WHERE type = '{old}'"


TAMPERING = [
    ("lost-command", "is job", drop("type = 'job.submitted'")),
    ("lost-command", "the release", drop("type = 'job.released'")),
    ("lost-command", "started experiment", drop("type = 'experiment.started'")),
    ("lost-command", "started pipeline", drop("type = 'pipeline.created'")),
    ("lost-command", "imported job", drop("type = 'job.queued'")),
    ("repeated-command", "changed job", double("type = 'job.released'")),
    ("repeated-command", "started pipeline", double("type = 'pipeline.created'", "'pipeline-99'")),
    ("repeated-command", "trial", double("body -> 'data' ? 'trial'", "stream || '000'")),
    ("repeated-command", "imported job", double("type = 'job.queued'")),
    ("partial-command", "elements", drop("stream LIKE '%[2]'")),
    ("partial-command", "trials or steps", drop("stream = 'trial-1.2'")),
    ("unended", "pipeline-1", drop("type = 'pipeline.ended'")),
    ("unended", "experiment-1", drop("type = 'experiment.finished'")),
    ("two-outcomes", "after job.succeeded", double("type = 'job.succeeded'")),
    ("two-outcomes", "job.matched after job.matched", drop("type = 'job.attempt-failed'")),
    ("false-outcome", "last mark is missing", "DELETE FROM lines WHERE text LIKE '% 0'"),
    ("false-outcome", "has status 7", change("job.failed", "outcome,exit_code", 7)),
    ("false-outcome", "blamed", "UPDATE lines SET text = regexp_replace(text, ' 3$', ' 0')"),
    ("false-outcome", "returned unbegun", retype("job.succeeded", "job.returned")),
    ("false-outcome", "has the result", change("job.succeeded", "outcome,result", '"other"')),
    ("false-outcome", "has the files", change("job.succeeded", "outcome,files", "[]")),
    ("false-outcome", "needed", change("job.failed", "message", '"under the retention policy"')),
    ("false-outcome", "had not ended", retype("job.sandbox-assigned", "job.sandboxes-removed")),
    ("unrecorded-run", "does not have", drop("type = 'job.matched'")),
    ("ran-twice", "retried", change("job.submitted", "spec,retries", 0)),
    ("early-start", "afterok", drop("type = 'job.succeeded' AND stream IN (SELECT stream FROM log "
                                    "WHERE body -> 'data' ? 'step')")),
    ("limit-passed", "of all is 48, but by the log", drop("type = 'job.succeeded'")),
    ("limit-passed", "throttle", change("job.submitted", "spec,array,throttle", 0)),
    ("verify-failed", "verify", "DELETE FROM lines WHERE file = 'end'"),
    ("broken-log", "out of line", drop("position = 50")),
    ("crash", "worker0 exited with 3", """INSERT INTO lines VALUES ('exits', 0,
        '{"name": "worker0", "status": 3, "is_asked": false, "said": "works for site local"}')"""),
]  # fmt: skip


@pytest.mark.parametrize(("kind", "words", "tampering"), TAMPERING, ids=lambda each: each[:20])
def test_each_check_fails_on_evidence_that_breaks_it(loaded, kind, words, tampering):
    with loaded.transaction(force_rollback=True):
        loaded.execute(tampering)
        evidence.arrange(loaded)
        assert any(words in said for (said,) in loaded.execute(RULES[kind].read_text()))


def test_the_checker_imports_nothing_of_the_product():
    code = "import sys, chaos.checker.verdict; sys.exit('jobledger' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], cwd=REPOSITORY).returncode == 0
