"""What the dialect makes of a real OpenPBS's answers."""

import json

import pytest

from jobledger.adapters.executors.batch.scheduler import Full, Request
from jobledger.adapters.executors.batch.shell import Outage
from jobledger.domain.errors import Refused
from jobledger.domain.job.events import Cause
from tests.adapters.executors.batch.pbs.cases import captured
from tests.adapters.executors.batch.pbs.replay import replaying

REQUEST = Request("jl-1-1-abc", "/spool/log")
NOTHING = 0, "", ""


def read(case, index=-1):
    answer = captured(case)[index]
    pbs, _ = replaying(answer)
    return list((pbs.history if "-x" in answer["argv"] else pbs.poll)(["1"]).values())


def finished(dialect="pbspro", **attributes):
    attributes = {"job_state": "F", "stime": "Mon Jan  4 14:52:42 2027"} | attributes
    text = "".join(f"    {name} = {value}\n" for name, value in attributes.items())
    return replaying((0, f"Job Id: 1.head\n{text}", ""), dialect=dialect)[0].poll(["1"])["1"].state


def test_exit_statuses_and_use():
    fine, failed, killed = read("exits")
    assert (fine.state.kind, fine.has_started, fine.cpu_seconds) == ("succeeded", True, 0)
    assert (failed.state.cause, failed.state.exit_code) == (Cause.EXIT_CODE, 3)
    assert killed.state.kind == "failed"
    assert read("over_its_memory")[0].peak_memory > 30 << 20


@pytest.mark.parametrize(
    ("case", "index", "kind", "cause", "message"),
    [
        ("dependency_failed", 0, "cancelled", Cause.UNKNOWN, "deleted before it started"),
        ("over_its_walltime", 0, "failed", Cause.WALLTIME, "exceeded its walltime"),
        ("over_its_memory", 0, "failed", Cause.MEMORY, "exceeded its memory limit"),
        ("deleted", 1, "cancelled", Cause.SIGNAL, "deleted by ada@head"),
        ("preempted", 0, "failed", Cause.PREEMPTED, "was deleted to make room for another job"),
        ("node_failed", 0, "failed", Cause.NODE, "its first node failed"),
    ],
)
def test_each_way_to_end(case, index, kind, cause, message):
    assert read(case, index)[0].state[:3] == (kind, message, cause)


@pytest.mark.parametrize(
    ("dialect", "causes"),
    [
        ("pbspro", {-3: "node", -14: "node", -20: "node", -24: "unknown", -25: "unknown"}),
        ("pbspro", {-26: "memory", -27: "memory", -28: "walltime", -29: "walltime", 265: "signal"}),
        ("pbspro", {-10: "submission", -11: "preempted", -12: "preempted"}),
        ("torque", {-10: "memory", -11: "walltime", -12: "walltime", -3: "node", 271: "signal"}),
    ],
)
def test_a_status_is_read_in_the_sites_dialect(dialect, causes):
    name, letter = ("exit_status", "C") if dialect == "torque" else ("Exit_status", "F")
    assert {n: finished(dialect, job_state=letter, **{name: n}).cause for n in causes} == causes


def test_a_deleted_job_that_exits_with_0_did_not_succeed():
    comment = "Job run at Mon Jan 04 at 14:53 on (head:ncpus=1) and terminated by root@head"
    assert finished(substate=91, Exit_status=0, comment=comment)[:2] == (
        "cancelled",
        "deleted by root@head",
    )


def test_a_job_deleted_while_it_waited_never_started():
    held = read("deleted", 1)[1]
    assert (held.state.kind, held.has_started) == ("cancelled", False)


def test_elements_have_their_own_outcomes_and_not_their_arrays():
    assert read("array_with_a_failed_element", 0) == []
    assert [each.state.exit_code for each in read("array_with_a_failed_element")] == [0, 3, 0]


def test_an_element_deleted_in_the_queue_does_not_inherit_its_arrays_success():
    assert "    Exit_status = 0" in captured("element_deleted_while_queued")[-1]["stdout"][-8:]
    kinds = [each.state.kind for each in read("element_deleted_while_queued")]
    assert kinds == ["succeeded", "succeeded", "cancelled"]


def test_without_history_an_ended_job_or_element_is_not_known():
    listed, history, selected = captured("no_history")
    pbs, shell = replaying(listed, history, selected, (0, "7.head\n", ""))
    assert [(id[-3:], each.state) for id, each in pbs.poll(["1"]).items()] == [("[2]", "running")]
    assert pbs.history(["1"]) == {}
    assert pbs.find("jl-none") == "7" and "-x" not in shell.asked[-1][0]


def test_why_a_job_waits():
    never = "Can Never Run: Insufficient amount of resource: ncpus (R: 99 T: 16)"
    assert [(each.state, each.reason) for each in read("waiting")] == [
        *[("queued", never)] * 3,
        ("held", "held by its owner"),
    ]


def test_a_job_requeued_by_a_node_failure_waits_and_has_run():
    [again] = read("node_failed")
    assert (again.state, again.has_started) == ("queued", True)


def test_a_server_that_is_down_gives_no_answer():
    as_json, listed, selected, submitted, deleted, version = captured("server_down")
    assert "Jobs" not in json.loads("".join(as_json["stdout"]))
    pbs, _ = replaying(version, listed, listed, selected, submitted, deleted, dialect=None)
    assert pbs.flavour == "pbspro"
    for call in (
        lambda: pbs.poll(["1"]),
        lambda: pbs.history(["1"]),
        lambda: pbs.find("jl-none"),
        lambda: pbs.submit(REQUEST, ""),
        lambda: pbs.cancel(["1"]),
    ):
        with pytest.raises(Outage, match="Connection refused"):
            call()


@pytest.mark.parametrize(
    "answer",
    [
        (0, "Down for maintenance until noon\n", ""),
        (1, "", ""),
        (1, "Job Id: 1.head\n    job_state = R\n", "qstat: End of File\n"),
        (153, "", "qstat: Unknown Job Id 2.head\nqstat: Unauthorized Request\n"),
    ],
)
def test_a_partial_or_strange_answer_is_none(answer):
    with pytest.raises(Outage):
        replaying(answer)[0].poll(["1", "2"])


def test_an_unknown_id_hides_no_other_job():
    assert len(read("unknown_id_among_several", 2)) == 2
    assert read("unknown_id_among_several", 3) == []


def test_one_jobs_attributes_spoil_the_json_and_no_other_job():
    as_json = "\n".join(captured("odd_values")[0]["stdout"]).encode(errors="surrogateescape")
    with pytest.raises(UnicodeDecodeError):
        as_json.decode()
    assert [(each.name, each.state) for each in read("odd_values")] == [
        ("STDIN", "held"),
        ("007", "held"),
    ]


def test_a_job_that_cannot_be_read_is_not_taken_for_gone():
    text = "Job Id: 1.head\n    job_state = ?\nJob Id: x\nJob Id: 2.head\n    job_state = R\n"
    seen = replaying((0, text, ""))[0].poll(["1", "2"])
    assert [(each.state, each.reason) for each in seen.values()] == [
        ("queued", "its state is '?'"),
        ("running", None),
    ]


def test_one_call_polls_every_job_and_asks_for_each_array_once():
    pbs, shell = replaying(NOTHING)
    pbs.poll([*map(str, range(5000)), *(f"9000[{n}]" for n in range(5000))])
    [(_, ids, _)] = shell.asked
    assert ids.split(b"\0")[-2:] == [b"4999", b"9000[]"]


def test_a_finished_array_is_found_by_its_name():
    assert replaying(captured("found_by_its_token")[1])[0].find("jl-1").endswith("[]")
    assert replaying(captured("found_by_its_token")[0])[0].find("jl-1") is None


def test_deleting_a_job_that_has_gone_is_no_error():
    pbs, shell = replaying(*captured("deleted")[2:])
    pbs.cancel(["1"])
    pbs.cancel(["2"])
    pbs.cancel([])
    assert [ids for _, ids, _ in shell.asked] == [b"1", b"2"]


def test_refusals_are_for_now_or_for_good():
    said = {}
    for answer in captured("refusals"):
        with pytest.raises((Full, Refused)) as raised:
            replaying(answer, NOTHING)[0].submit(REQUEST, "")
        said[" ".join(answer["argv"][2:])] = raised.type, str(raised.value)
    assert [options for options in said if said[options][0] is Full] == ["-q closed", "-q one"]
    assert said["-q nope"][1] == "qsub: Unknown queue"
    assert said["-J 0-0"][1] == "qsub: illegal -J value"


def test_a_refusal_in_unknown_words_is_checked_against_the_queue():
    pbs, _ = replaying((1, "", "qsub: oops\n"), (0, "12.head\n", ""))
    assert pbs.submit(REQUEST, "") == "12"


def test_an_id_is_found_among_what_a_sites_filter_prints():
    pbs, _ = replaying((0, "Your balance is\n3000 hours\n12[].pbs-1.example.org\n", "warning"))
    assert pbs.element(pbs.submit(REQUEST, ""), 3) == "12[3]"


def test_a_queue_on_another_server_needs_a_site_of_its_own():
    server = 0, "Server: head\n    server_host = head.example.org\n", ""
    pbs, shell = replaying(server, (0, "1.head\n", ""), server="head")
    assert pbs.submit(Request("jl-1", "/log", queue="workq@head.example.org"), "") == "1"
    assert shell.asked[-1][2]["PBS_DEFAULT"] == "head"
    with pytest.raises(Refused, match="server=other"):
        pbs.submit(Request("jl-1", "/log", queue="workq@other"), "")


def test_the_largest_array_suits_every_queue():
    server = 0, "Server: head\n    max_array_size = 50000\n", ""
    assert replaying(server, NOTHING)[0].largest_array() == 50000
    assert (
        replaying(server, (0, "Queue: a\n    max_array_size = 90\n", ""))[0].largest_array() == 90
    )


@pytest.mark.parametrize(
    ("answer", "remedy"),
    [((127, "", "env: 'qstat': No such file"), "option bin"), ((0, "SGE 8.1.9", ""), "or dialect")],
)
def test_a_login_node_without_pbs_says_what_to_set(answer, remedy):
    with pytest.raises(Outage, match=remedy):
        replaying(answer, dialect=None)[0].poll(["1"])


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("walltime 3 exceeded limit 1", Cause.WALLTIME),
        ("mem 217632kb exceeded limit 51200kb", Cause.MEMORY),
        ("mem job total 900 kb exceeded limit 800 kb", Cause.MEMORY),
        ("ncpus 3.9 exceeded limit 1 (burst)", Cause.UNKNOWN),
    ],
)
def test_the_log_says_which_limit_was_exceeded(line, cause):
    pbs, _ = replaying()
    ending = pbs.last_words(f"welcome\n=>> PBS: job killed: {line}\n")
    assert (ending.cause, ending.message) == (cause, f"killed by PBS: {line}")
    assert pbs.last_words("walltime 3 exceeded limit 1") is None
