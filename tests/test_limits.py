"""Past a limit in docs/limits.md, input is refused by name, and in little memory."""

import gzip
import http.client
import json
import resource
import subprocess
import sys
from pathlib import Path

import pytest

from jobledger import BadInput, JobSpec, read_file
from jobledger.adapters.formats import json_tree, yaml_nodes
from jobledger.adapters.formats.pipelines import flow
from jobledger.adapters.formats.reading import read_pipeline
from jobledger.domain import strict_json
from tests.conftest import both_ways

MIB = 1 << 20


def capped(size=512 * MIB):
    resource.setrlimit(resource.RLIMIT_AS, (size, size))


def nested(levels):
    return json.loads("[" * levels + "]" * levels)


def choice(options):
    return {"x": {"_type": "choice", "_value": list(range(options))}}


ALIASES = "".join(f"- &a{n + 1} [{', '.join([f'*a{n}'] * 9)}]\n" for n in range(30))
ENTITIES = "".join(f'<!ENTITY a{n + 1} "{f"&a{n};" * 9}">' for n in range(30))
#: By the words of the refusal.
FILES = {
    "may be 16 MiB": lambda: "a" * (16 * MIB + 1),
    "nested more than 100": lambda: '{"command": "x", "args": ' + "[" * 900 + "]" * 900 + "}",
    "100 levels deep": lambda: "command: x\nargs: " + "[" * 150 + "]" * 150,
    "aliases expanded": lambda: "command: x\nargs:\n- &a0 [1]\n" + ALIASES,
    "entities": lambda: f"<!DOCTYPE a [{ENTITIES}]><sitecatalog>&a30;</sitecatalog>",
    "200,000 elements": lambda: "<sitecatalog>" + "<a/>" * 200_000,
    "1,000 directives": lambda: "#PBS -V\n" * 1001,
    "131,072 characters": lambda: f"#PBS -{'V' * 50_000}\n" * 3,
    "1 to 100,000": lambda: "Executable = a; Parameters = 999999999;",
    "limit is 1,000,000": lambda: "command: x\narray: 1-999999999",
    "200,000 parameters and options": lambda: json.dumps({"search_space": choice(200_000)}),
    "1,000,000 entries": lambda: '{"steps": [' + "0," * 1_000_000 + "0]}",
}
_READ_EACH = """
import sys, jobledger
for path in sys.argv[1:]:
    try:
        jobledger.read_file(path)
    except jobledger.BadInput as refusal:
        print(refusal)
"""


def test_python_refuses_each_file_that_is_past_a_limit(workdir):
    paths = [Path(str(number)) for number in range(len(FILES))]
    for path, text in zip(paths, FILES.values(), strict=True):
        path.write_text(text())
    argv = [sys.executable, "-c", _READ_EACH, *paths]
    lines = subprocess.check_output(argv, text=True, preexec_fn=capped).splitlines()
    assert [said for said, line in zip(FILES, lines, strict=True) if said not in line] == []


@pytest.mark.parametrize(
    ("command", "data", "said"),
    [
        ("submit f", FILES["aliases expanded"], "aliases expanded"),
        ("pipeline start /dev/zero", str, "256 MiB at most"),
        ("verify --checkpoint /dev/zero", str, "64 MiB at most"),
        ("import --site a f", lambda: "a" * 17 * MIB, "line 1: this line is over 16 MiB"),
        (
            "import --site a f",
            lambda: "Job Id: 1\n a = b\n" + f"\t{'c' * 999}\n" * 17_000,
            "16 MiB",
        ),
        ("import --site a f", lambda: gzip.compress(b" " * MIB + b"\n") * 2000, "500 times"),
    ],
    ids=["aliases", "pipeline", "checkpoints", "line", "record", "gzip"],
)
def test_the_command_line_refuses_what_is_past_a_limit(cli, command, data, said):
    Path("f").write_bytes(made if isinstance(made := data(), bytes) else made.encode())
    assert said in cli(*command.split(), status=2, preexec_fn=capped).stderr


def test_running_out_of_memory_within_the_limits_is_said_plainly(cli):
    Path("f").write_text('{"steps": [' + "[]," * 5_000_000 + "0]}")
    done = cli("inspect", "f", status=1, preexec_fn=lambda: capped(200 * MIB))
    assert "out of memory" in done.stderr


@pytest.mark.parametrize(
    ("module", "limit", "text", "said"),
    [
        (yaml_nodes, "MOST_NODES", "steps: [" + "a, " * 99 + "]", "YAML may hold 50 keys"),
        (yaml_nodes, "MOST_CHARACTERS", "steps: " + "b" * 99, "YAML may be"),
        (json_tree, "MOST_VALUES", '{"steps": [' + "0," * 99 + "0]}", "50 commas"),
        (
            flow,
            "MOST_EDGES",
            "steps:\n" + "".join(f" s{n}: {{command: x, reads: d, writes: d}}\n" for n in range(9)),
            "imply over 50 edges",
        ),
    ],
    ids=["nodes", "characters", "values", "edges"],
)
def test_limits_that_take_seconds_to_reach(workdir, monkeypatch, module, limit, text, said):
    monkeypatch.setattr(module, limit, 50)
    Path("f").write_text(text)
    with pytest.raises(BadInput, match=said):
        read_pipeline("f")


def test_a_workflow_of_some_megabytes_of_yaml_is_read(workdir):
    jobs = (f"- id: j{n}\n  name: fit\n  arguments: [{'a' * 200}]\n" for n in range(9000))
    Path("f").write_text('pegasus: "5.0"\njobs:\n' + "".join(jobs))
    assert len(read_file("f").pipeline.steps) == 9000


@pytest.mark.parametrize(
    ("value", "depth"),
    [(1, 0), ([{"a": [1]}, []], 3), (["[[[", '"[[', "\\", ["]]]"]], 2), ({"{": {"": ""}}, 2)],
)
def test_depth_is_told_without_decoding(value, depth):
    text = json.dumps([value]).encode() + b" " * 20
    assert strict_json.is_deeper(text, depth)
    assert not strict_json.is_deeper(text, depth + 1)


@both_ways
def test_the_deepest_value_leaves_a_log_that_can_be_read(ledger, cli):
    with pytest.raises(BadInput, match="200 levels deep"):
        ledger.submit(JobSpec(function="builtins:list", args=nested(201)))
    job = ledger.submit(JobSpec(function="builtins:list", args=nested(200)))
    cli("worker", "--until-idle")
    assert ledger.result(job.id) == nested(199)
    assert ledger.verify().ok


def test_a_condition_cannot_be_nested_past_what_the_log_holds(workdir):
    Path("f").write_text("steps: {a: {if: " + "not " * 250 + "true}}")
    with pytest.raises(BadInput, match="200 levels deep"):
        read_pipeline("f")


def test_the_server_refuses_what_is_past_a_limit_and_goes_on(served):
    def post(path, body, **headers):
        connection = http.client.HTTPConnection("127.0.0.1", served.port, timeout=60)
        headers |= {"Authorization": f"Bearer {served.token}"}
        connection.request("POST", f"/v1/{path}", body.encode(), headers)
        with connection.getresponse() as answer:
            return f"{answer.status} {answer.read().decode()}"

    def peak():
        status = Path(f"/proc/{served.process.pid}/status").read_text()
        return int(status.partition("VmHWM:")[2].split()[0]) << 10

    deep = "[" * 900 + "]" * 900
    assert "64 MiB at most" in post("jobs", "", **{"Content-Length": str(65 * MIB)})
    for path, body, said in [
        ("jobs/batch", '{"jobs": [' + '{"command": "x"},' * 900_000 + "0]}", "1,000,000 values"),
        ("port/submit", '{"submission": {"specs": [' + "{}," * 3_000_000, "5,000,000 values"),
        ("jobs", f'{{"function": "a:b", "args": {deep}}}', "levels deep"),
        ("port/submit", f'{{"submission": {{"specs": [{{"args": {deep}}}]}}}}', "levels deep"),
        ("jobs", '{"command": "x", "array": "1-999999999"}', "limit is 1,000,000"),
        ("experiments", json.dumps({"search_space": choice(200_000)}), "200,000 parameters"),
    ]:
        assert (answer := post(path, body)).startswith("4")
        assert said in answer
    assert peak() < 512 * MIB
    assert post("jobs", json.dumps({"command": "echo " + "," * 1_000_001})).startswith("201")
