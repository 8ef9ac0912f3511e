"""No real Torque ran: these have real sites' `qstat -f`, and what its manuals and source say."""

import json
from collections import Counter

import pytest

from jobledger.adapters.executors.batch.scheduler import Full, Request
from jobledger.adapters.executors.batch.shell import Outage
from jobledger.domain.errors import Refused
from jobledger.domain.job.events import Cause
from tests.adapters.executors.batch.pbs.replay import replaying

REQUEST = Request("jl-1-1-abc", "/spool/log")
ARRAY = """\
Job Id: 41[0].torque.example.org
    Job_Name = jl-7-1-abc-0
    job_state = C
    exit_status = -11
    start_time = Mon Jul 28 11:35:00 2014

Job Id: 41[10].torque.example.org
    Job_Name = jl-7-1-abc-10
    job_state = Q
    comment = Not Running: Not enough of the right type of nodes are availab
\tle

Job Id: 41[11].torque.example.org
    Job_Name = jl-7-1-abc-11
    job_state = C
"""


def torque(*answers):
    return replaying(*answers, dialect="torque")


@pytest.mark.parametrize(
    ("file", "dialect"),
    [
        ("torque-leuven-qstat-f.txt", "torque"),
        ("aiida-raw-newlines.txt", "torque"),
        ("pbspro-aiida-qstat-f.txt", "pbspro"),
    ],
)
def test_real_listings_give_every_job_its_state(shared, file, dialect):
    folder = shared / "corpus" / "pbs-qstat"
    seen = replaying((0, (folder / file).read_text(), ""), dialect=dialect)[0].poll(["1"])
    letters = {"queued": "Q", "held": "H", "running": "R"}
    states = Counter(letters.get(each.state, "C") for each in seen.values())
    assert states == json.loads((folder / "expected.json").read_text())[file]["by_state"]
    assert all(id.isdigit() and each.name for id, each in seen.items())
    assert {each.state.signal for each in seen.values() if each.state not in letters} <= {15}


def test_a_real_running_job_has_its_use(shared):
    text = (shared / "corpus" / "pbs-qstat" / "torque-leuven-qstat-f.txt").read_text()
    pbs, _ = torque((0, text, ""), (0, text, ""))
    assert pbs.find("PBS_par3") == "20025920"
    running = [each for each in pbs.poll(()).values() if each.state == "running"]
    assert all(each.has_started and each.peak_memory for each in running)


@pytest.mark.parametrize("said", ["Version: 6.1.3\nCommit: 34ff845\n", "version: 2.5.12\n"])
def test_it_is_detected_once(said):
    pbs, shell = replaying((0, "", said), (0, "", ""), (0, "", ""), dialect=None)
    assert pbs.poll(["1"]) == pbs.poll(["1"]) == pbs.history(["1"]) == {}
    # Its -x means XML.
    assert [argv for argv, _, _ in shell.asked[1:]] == [["qstat", "-f", "-t", "-u", "ada"]] * 2


def test_elements_have_their_arrays_name_and_their_own_states():
    pbs, _ = torque((0, ARRAY, ""), (0, ARRAY, ""), (0, ARRAY, ""))
    overdue, waiting, deleted = (seen := pbs.poll(["41[0]"])).values()
    assert list(seen) == ["41[0]", "41[10]", "41[11]"]
    assert {each.name for each in seen.values()} == {"jl-7-1-abc"}
    assert (overdue.state.cause, deleted.state.kind) == (Cause.WALLTIME, "cancelled")
    assert waiting.reason.endswith("nodes are available")
    assert (pbs.find("jl-7-1-abc"), pbs.find("jl-7-1")) == ("41[]", None)


@pytest.mark.parametrize(
    ("said", "error"),
    [
        ("qsub: submit error (Unknown queue MSG=requested queue not found)", Refused),
        ("qsub: submit error (Maximum number of jobs already in queue for user)", Full),
        ("qsub: submit error (Pbs Server is currently too busy to service this request.)", Outage),
        ("qsub: cannot connect to server torque (errno=111) Connection refused", Outage),
    ],
)
def test_refusals(said, error):
    with pytest.raises(error) as raised:
        torque((1, "", said), (0, "", ""))[0].submit(REQUEST, "")
    assert str(raised.value) == said


def test_only_a_job_that_has_gone_is_no_error_to_delete():
    pbs, _ = torque(
        (153, "", "qdel: nonexistent job id: 1\n"),
        (111, "", "qdel: cannot connect to server torque (errno=111) Connection refused\n"),
    )
    pbs.cancel(["1"])
    with pytest.raises(Outage):
        pbs.cancel(["1"])


def test_its_limit_on_arrays():
    nothing, limited = (0, "Server: t\n", ""), (0, "Server: t\n    max_job_array_size = 500\n", "")
    assert torque(nothing, nothing)[0].largest_array() == 99_999
    assert torque(limited, nothing)[0].largest_array() == 500
