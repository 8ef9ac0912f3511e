from concurrent.futures import ThreadPoolExecutor

import pytest

from jobledger import Ledger
from jobledger.domain.errors import NotFound
from jobledger.domain.event import Cut
from jobledger.domain.job.reports import End
from jobledger.domain.job.spec import Spec

ROWS = "SELECT * FROM jobledger.jobs ORDER BY number, element"
EDGES = "SELECT * FROM jobledger.dependencies ORDER BY 1, 2, 3"


def test_a_replay_to_a_position_gives_the_counts_of_that_moment(ledger, submit, worker):
    moments = {}
    for act in (
        lambda: submit(array="1-2"),
        lambda: [submit(after="1") for _ in range(10)],
        worker.claim,
        lambda: worker.end("1[1]"),
        lambda: ledger.cancel(1),
    ):
        act()
        moments[ledger.port.head()] = ledger.counts()
    for position, counts in moments.items():
        replay = ledger.replay(position=position)
        assert (replay.jobs, replay.events, replay.position) == (counts, position, position)


def test_now_is_after_every_event_even_if_the_last_reading_of_the_clock_lags(ledger, submit):
    id = submit()
    ledger.port._database.set_clock(ledger.port.now() - 1_000_000)
    assert ledger.job(id, known_at="now").state == "waiting"


def test_what_had_happened_differs_from_what_was_known(ledger, submit, worker):
    id = submit()
    worker.claim()
    then = ledger.port.now()
    worker.sync(End(id, 1, then, then))
    assert ledger.port.replay(Cut(as_of=then)).jobs == {"succeeded": 1}
    assert ledger.port.replay(Cut(known_at=then)).jobs == {"matched": 1}
    assert ledger.job(id, position=1) is None
    with pytest.raises(NotFound, match="did not exist yet"):
        ledger.history(id, position=1)


@pytest.mark.parametrize(
    ("damage", "differing"),
    [
        ("UPDATE jobledger.jobs SET state = 'nonsense' WHERE number = 1", {"1"}),
        ("UPDATE jobledger.jobs SET needs = '[]' WHERE element = 2", {"2[2]"}),
        ("DELETE FROM jobledger.jobs WHERE number = 2", {"2", "2[1]", "2[2]"}),
        ("TRUNCATE jobledger.jobs", {"1", "2", "2[1]", "2[2]", "3"}),
        ("UPDATE jobledger.jobs SET number = 9 WHERE number = 3", {"3", "9"}),
        ("UPDATE jobledger.jobs SET number = 9 WHERE number = 1", {"1", "9"}),
        ("DELETE FROM jobledger.dependencies", {"3"}),
        ("INSERT INTO jobledger.dependencies VALUES ('2', 'after', '1')", {"1"}),
        ("INSERT INTO jobledger.dependencies VALUES ('1', 'after', '9')", {"9"}),
    ],
)
def test_a_rebuild_mends_and_names_what_was_damaged(ledger, submit, sql, damage, differing):
    submit(key="k"), submit(array="1-2"), submit(after="1")
    before = sql(ROWS), sql(EDGES), ledger.port.head()
    sql(damage)
    rebuilt = ledger.rebuild()
    assert (set(rebuilt.differing), rebuilt.differences) == (differing, len(differing))
    assert (sql(ROWS), sql(EDGES), ledger.port.head()) == before


def test_a_rebuild_mends_only_the_damage_while_a_writer_works(ledger, submit, puppet, sql):
    submit(hold=True)
    ledger.submit_many([Spec(command=("true",))] * 200)
    sql("UPDATE jobledger.jobs SET name = 'damaged' WHERE number = 1")

    def work():
        with Ledger.open() as own:
            worker = puppet(own.port)
            for _ in range(100):
                own.submit(Spec(command=("true",)))
                worker.end(*worker.claim(1))

    with ThreadPoolExecutor() as pool:
        writer, mended = pool.submit(work), list(ledger.rebuild().differing)
        while not writer.done():
            mended += ledger.rebuild().differing
        writer.result()
    assert mended == ["1"]
    assert ledger.counts() == ledger.replay().jobs == {"held": 1, "waiting": 200, "succeeded": 100}
