"""However a file is damaged, it is read or refused by name. FUZZ_EXAMPLES=N makes a longer run."""

import json
import os
import re

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from jobledger.domain.errors import BadInput
from tests.adapters.formats.samples import EVERY_FORMAT, meaning

pytestmark = pytest.mark.usefixtures("workdir")

_LONG = int(os.environ.get("FUZZ_EXAMPLES", 0))
_TOKEN = re.compile(r'"[^"\n]*"|\[[^\[\]]*\]|\{[^{}]*\}|[\w.]+|\s+|.')
VALUES = [
    "null", "true", "0", "-1", "0.5", "1e999", "NaN", ".inf", "9" * 30, "9" * 5000, "0x", "0o9",
    "²", "٣", '""', '" "', "[]", "{}", "[[]]", "[null]", "[{}]", '{"a": null}', '{"a": [1]}',
    r'"\ud800"', r'"\u0000"', r'"\U7fffffff"', '"\'"', '"${X}"', '"${{ steps }}"', "{{ x }}",
    '{"Get": 1}', "&a [*a]", "*a", "!!set {}", "!!int x", "!!str []", "{[]: 1}", "{<<: 1}",
    "%YAML 1.3\n---\n", "\n---\n", "2024-13-45", "\n", *"\"'\\,:=;{}[]<>#%-+$|&\t\ufeff\x85",
]  # fmt: skip
#: Where, how many tokens go, and what comes: a value, or the token at some other place.
_EDIT = st.tuples(
    st.integers(0, 999), st.integers(0, 2), st.sampled_from(VALUES) | st.integers(0, 999)
)


def read_or_refused(name, text):
    try:
        found = meaning(name, text)
    except BadInput as refusal:
        assert str(refusal).startswith(f"{name}:")
        assert len(str(refusal)) < 4000
    else:
        assert json.dumps(found, ensure_ascii=False).encode()


@pytest.mark.parametrize("name", EVERY_FORMAT)
@settings(
    max_examples=_LONG or 20,
    derandomize=not _LONG,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
@given(edits=st.lists(_EDIT, min_size=1, max_size=3))
def test_a_damaged_file_is_read_or_refused(name, edits):
    tokens = _TOKEN.findall(EVERY_FORMAT[name][0])
    for place, count, new in edits:
        at = place % len(tokens)
        tokens[at : at + count] = [new if isinstance(new, str) else tokens[new % len(tokens)]]
    read_or_refused(name, "".join(tokens))


@pytest.mark.parametrize(
    ("name", "text", "said"),
    [
        ("job.yaml", "%YAML 1.3\n---\ncommand: x", "remove the %YAML line"),
        ("job.yaml", r'command: "\U7fffffff"', "not valid YAML"),
        ("job.yaml", "command: x\nargs: [" + "9" * 5000 + "]", "cannot be read as a number"),
        ("job.pbs", "#PBS -l " + '"' * 20_000, "blank|not NAME"),
        ("sites.yaml", r'sites: {a: {profiles: {env: {A: "\ud800"}}}}', "not Unicode text"),
        ("what-if.yaml", r'remove_sites: ["\ud800"]', "not Unicode text"),
        ("experiment.yaml", r'{"search_space": "\ud800"}', "not Unicode text"),
        ("job.yaml", "command: x\nmemory: " + "x" * 9000, "is not a size"),
        ("pipeline.yaml", "steps: {a: {command: x, after: " + "b" * 9000 + "}}", "no step has"),
    ],
    ids=lambda value: value[:20],
)
def test_what_fuzzing_has_found_stays_mended(name, text, said):
    read_or_refused(name, text)
    with pytest.raises(BadInput, match=said):
        meaning(name, text)


@pytest.mark.timeout(60)
@pytest.mark.parametrize(
    ("name", "start", "run", "end"),
    [
        ("job.yaml", "command: '", "- {{", "!"),
        ("tfjob.yaml", "apiVersion: kubeflow.org/v1\nkind: '", "- {{", "!"),
        ("pipeline.yaml", "steps:\n  a: `", "- [", ""),
        ("pipeline.yaml", "steps: [{name: a, command: x, after: b}]", "\n", ""),
        ("pipeline.yaml", "steps:\n a:\n  command: ", "x ${{ run.id }};", ""),
        ("pipeline.yaml", "steps:\n a:\n  command: x\n  reads: ", "a/", ""),
    ],
)
def test_a_long_run_of_one_pattern_does_not_hang(name, start, run, end):
    """Each took minutes, when its cost grew as the square of its length."""
    read_or_refused(name, start + run * (300_000 // len(run)) + end)


@pytest.mark.timeout(60)
def test_the_longest_directive_does_not_hang():
    read_or_refused("job.slurm", "#!/bin/sh\n#SBATCH --gres=gpu:" + "a" * 130_000 + "!")
