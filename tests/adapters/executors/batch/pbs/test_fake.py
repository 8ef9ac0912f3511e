"""The fake answers as the real OpenPBS did."""

import json
import re

import pytest

from tests.adapters.executors.batch.pbs import cases

_COMPARED = re.compile(
    r"Job_Name|job_state|substate|Exit_status|comment|run_count|Account_Name|project|queue"
    r"|array_id|array_index|Rerunable|Resource_List\.(select|ncpus|mem|walltime)"
)
_PRESENT = ("stime", "exec_host", "ctime", "history_timestamp")
_VARYING = (
    (r"\w{3} \w{3} \d\d at \d\d:\d\d", "TIME"),
    (r" on \([^)]*\)", " on NODES"),
    (r"by (?!Scheduler)\w+@", "by USER@"),
    (r" A: \d+", ""),
)


def essence(answers):
    """Ids are numbered as they come, and what tells of the time or the machine is left out."""
    numbers = {}

    def plain(text):
        for pattern, word in _VARYING:
            text = re.sub(pattern, word, text)
        id = r"\b\d+(?=(\[\d*\])?\.head\b)"
        return re.sub(id, lambda found: f"#{numbers.setdefault(found[0], len(numbers))}", text)

    def job(attributes):
        kept = {k: plain(v) if isinstance(v, str) else v for k, v in sorted(attributes.items())}
        # A job passes through 41 on its way to 42.
        kept["substate"] = str(kept["substate"]).replace("41", "42")
        compared = {name: value for name, value in kept.items() if _COMPARED.fullmatch(name)}
        variables = kept.get("Variable_List", "")
        if isinstance(variables, str):
            variables = dict(item.partition("=")[::2] for item in variables.split(","))
        compared |= {name: variables.get(name) for name in "XY"}
        return compared | {name: name in kept for name in _PRESENT}

    def output(text):
        if text.startswith("{"):
            return {plain(id): job(each) for id, each in json.loads(text).get("Jobs", {}).items()}
        if not text.startswith("Job Id: "):
            return plain(text)
        blocks = (block.split("\n") for block in text.strip().split("\n\n"))
        return [
            (plain(heading), job(dict(line.strip().partition(" = ")[::2] for line in lines)))
            for heading, *lines in blocks
        ]

    return [
        (
            answer["argv"][0],
            answer["status"],
            output("\n".join(answer["stdout"])),
            plain("\n".join(answer["stderr"]).partition("usage:")[0]),
        )
        for answer in answers
    ]


@pytest.mark.parametrize("name", cases.CASES)
def test_it_answers_as_the_real_server_did(pbs, name):
    answers = []

    def ask(*argv):
        done = pbs.run(*argv, input="true")
        streams = {"stdout": done.stdout.split("\n"), "stderr": done.stderr.split("\n")}
        answers.append({"argv": argv, "status": done.returncode, **streams})

    cases.CASES[name](pbs, ask)
    assert essence(answers) == essence(cases.captured(name))
