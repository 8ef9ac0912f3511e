import json

import jsonschema
import pytest
from msgspec.structs import replace

from jobledger import BadInput, read_file
from jobledger.adapters.formats import native

YAML = "name: fit\ncommand: [python, fit.py]\ncpus: 2\nmemory: 4gb\nwalltime: 1:30:00\n"
JOB = {"name": "fit", "command": ["python", "fit.py"], "cpus": 2, "memory": "4GiB"}
JSON = json.dumps(JOB | {"walltime": "90m"}, indent="\t")


@pytest.fixture
def read(workdir):
    def specs(text):
        (workdir / "job").write_bytes(text if isinstance(text, bytes) else text.encode())
        return [replace(spec, origin=None) for spec in read_file("job").specs]

    return specs


@pytest.mark.parametrize("text", [YAML, JSON])
@pytest.mark.parametrize("mark", ["", "\ufeff"])
@pytest.mark.parametrize("end", ["\n", "\r\n"])
def test_yaml_and_json_give_one_job_however_they_were_saved(read, text, mark, end):
    [spec] = read(mark + text.replace("\n", end))
    assert (spec.name, spec.command, spec.cpus) == ("fit", ("python", "fit.py"), 2)
    assert (spec.memory, spec.walltime) == (4 << 30, 5400)


@pytest.mark.parametrize(
    "text",
    [
        "- command: [a]\n- command: [b]\n",
        "jobs:\n- command: [a]\n- command: [b]\n",
        "command: [a]\n---\ncommand: [b]\n",
        '{"$schema": "job.schema.json", "jobs": [{"command": ["a"]}, {"command": ["b"]}]}',
    ],
)
def test_a_file_may_hold_several_jobs(read, text):
    assert [spec.command for spec in read(text)] == [("a",), ("b",)]


def test_words_stay_as_they_were_written_and_arguments_are_typed(read):
    [spec] = read("command: [x, 1.10, 010, no, true]\nenv: {args: 1.10}")
    assert (spec.command, spec.env) == (("x", "1.10", "010", "no", "true"), {"args": "1.10"})
    [spec] = read("function: m:f\nargs: [1, '1', true, no, null]\nkwargs: {a: 0.5}")
    assert (bytes(spec.args), bytes(spec.kwargs)) == (b'[1,"1",true,"no",null]', b'{"a":0.5}')


def test_what_the_schema_allows_in_json_is_read(read):
    job = {"command": ["x", 1, True], "env": {"A": False, "B": 2}, "hold": True}
    jsonschema.validate(job, native.schema())
    [spec] = read(json.dumps(job))
    assert (spec.command, spec.hold) == (("x", "1", "true"), True)
    assert spec.env == {"A": "false", "B": "2"}


@pytest.mark.parametrize("job", [{"name": "x"}, JOB | {"memory": 4}, JOB | {"cpu": 1}])
def test_what_the_schema_forbids_is_refused(read, job):
    assert not jsonschema.Draft202012Validator(native.schema()).is_valid(job)
    with pytest.raises(BadInput):
        read(json.dumps(job))


def test_one_line_runs_in_a_shell_and_anchors_share_fields(read):
    first, second = read("- &base {command: a | b, cpus: 2}\n- {<<: *base, cpus: 3}\n")
    assert first.command == second.command == ("/bin/sh", "-c", "a | b")
    assert (first.cpus, second.cpus) == (2, 3)


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("command: x\nmemory: 4096", "job:2: memory: .* such as 512mb"),
        ('{"command": "x",\n"walltime": 60}', "job:2: walltime: .* give its unit"),
        ("command: x\n\nwaltime: 1h", "job:3: .* did you mean 'walltime'"),
        ("comand: x", "job:1: .* 'command'"),
        ("command: x\narray: 10", "job:2: .* 1-10 for that many"),
        ("command: x\ncpus: two", "job:2: cpus: .* integer"),
        ('{"command": "x",\n"cpus": true}', "job:2: cpus: .* integer"),
        ("command:\n- ls\n- ~", "job:[13]: command: .* put it in quotes"),
        ("command: x\ncpus: 1\ncpus: 2", "job:3: 'cpus' is given twice"),
        ('{"command": "x",\n"command": "y"}', "job:2: 'command' is given twice"),
        ("command: x\n  cpus: 1", "job:2: .* check the indentation"),
        ('{"command": ["rm",\n // "-r",\n "x"]}', "job:2: remove the // comment"),
        ('{\n// why\n"command": "x"}', "job:2: .* remove the // comment"),
        ("name:\xa0a\ncommand: x", "job:1: .* no-break space"),
        ("```yaml\ncommand: x\n```", "job:1: .* remove the ``` lines"),
        ("command: x\nname: {{ name }}", "job:2: .* unfilled template"),
        ("command: !!python/object/apply:os.getcwd []", "job:1: the tag .* is not read"),
        ("function: m:f\nargs: [!!int x]", "job:2: 'x' cannot be read as int"),
        ("function: m:f\nargs: [.nan]", "job:2: "),
        ('{"command": ["x"],\n"name": "\\ud800"}', "job:2: .ud800 is not Unicode text"),
        ("cpus: 1\njobs: [{command: x}]", "job:1: move 'cpus' into each job"),
        ("jobs: []", "job: the file has no jobs"),
        ("command: &a [*a]", "job:1: with its aliases expanded"),
        (b"command: x\nname: caf\xe9", "job:2: .* save the file as UTF-8"),
        (" \n", "job: the file is empty"),
    ],
)
def test_a_bad_file_is_refused_with_its_line_and_remedy(read, text, said):
    with pytest.raises(BadInput, match=f"^{said}"):
        read(text)


@pytest.mark.parametrize(("size", "levels"), [(1, 9), (100_000, 4)])
def test_aliases_cannot_make_a_small_file_huge(read, size, levels):
    lines = [f"- &a{n + 1} [{', '.join([f'*a{n}'] * 9)}]" for n in range(levels)]
    with pytest.raises(BadInput, match="with its aliases expanded"):
        read("\n".join(["function: m:f", "args:", f"- &a0 {'x' * size}", *lines]))
