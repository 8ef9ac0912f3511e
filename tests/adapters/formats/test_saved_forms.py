"""However a file was saved or typed, it means the same, or the message says why not."""

import json
import re

import pytest

from jobledger.adapters.formats import yaml_nodes
from jobledger.domain.errors import BadInput
from tests.adapters.formats.samples import EVERY_FORMAT, meaning

pytestmark = pytest.mark.usefixtures("workdir")
every_format = pytest.mark.parametrize("name", EVERY_FORMAT)


def changed(name, old, new):
    assert old in EVERY_FORMAT[name][0]
    return meaning(name, EVERY_FORMAT[name][0].replace(old, new))


def without_script(found):
    """A script is stored as it was written."""
    return re.sub(r'"text": "(\\.|[^"])*"|(?<=slurm):\d+', "", json.dumps(found))


@every_format
def test_line_ends_a_byte_order_mark_and_blank_lines_change_nothing(name):
    text = EVERY_FORMAT[name][0]
    clean = meaning(name, text)
    assert "\\u00e9" in json.dumps(clean)
    assert meaning(name, "\ufeff" + text.replace("\n", "\r\n")) == clean
    assert meaning(name, text.replace("\n", "\r")) == clean
    assert without_script(changed(name, "\n", " \n\n")) == without_script(clean)


@every_format
@pytest.mark.parametrize(
    ("saved", "said"),
    [
        (lambda text: text.encode("utf-16"), ":1: this is not UTF-8"),
        (lambda text: text.encode("latin-1"), r":\d+: this is not UTF-8"),
        (lambda text: text.replace("\n", "\n\ufeff", 1), ":2: .* byte-order mark"),
    ],
    ids=["utf-16", "latin-1", "joined"],
)
def test_other_encodings_are_refused_by_name(name, saved, said):
    with pytest.raises(BadInput, match=said):
        meaning(name, saved(EVERY_FORMAT[name][0]))


@pytest.mark.parametrize("name", [name for name in EVERY_FORMAT if name.endswith(".yaml")])
def test_the_parser_of_long_yaml_agrees_with_that_of_short(name):
    text = EVERY_FORMAT[name][0]
    assert meaning(name, text + "#" * yaml_nodes._BY_HAND) == meaning(name, text)


@pytest.mark.parametrize(
    ("name", "word"),
    [
        ("pipeline.yaml", "parameters:"),
        ("sagemaker.json", "ElseSteps"),
        ("nni-v2.yaml", "trialCommand"),
        ("job.jdl", "Executable"),
    ],
)
def test_letter_case_that_a_format_does_not_mind_changes_nothing(name, word):
    assert changed(name, word, word.upper()) == changed(name, word, word)


@pytest.mark.parametrize(
    ("name", "old", "new", "said"),
    [
        ("workflow.yaml", "arguments", "Arguments", ":12: .* did you mean arguments"),
        ("workflow.yaml", "children", "childen", ":22: .* did you mean children"),
        ("wfformat.json", "inputFiles", "input_files", "did you mean inputFiles"),
        ("wfformat.json", "arguments", "ARGUMENTS", "did you mean arguments"),
        ("tfjob.yaml", "activeDeadline", "ActiveDeadline", ":6: write activeDeadlineSeconds"),
        ("sagemaker.json", "0.5", "NaN", "NaN or Infinity"),
        ("job.jdl", '"fit.sh";', "“fit.sh”;", ":2: “ is a typographic quote"),
        ("job.yaml", "  GREETING", "\tGREETING", ":8: .* indent with spaces"),
    ],
)
def test_what_would_be_misread_is_refused_by_name(name, old, new, said):
    with pytest.raises(BadInput, match=said):
        changed(name, old, new)


def test_a_steps_name_does_not_change_how_its_words_are_read():
    assert "1.10" in str(meaning("pipeline.yaml", "steps: {args: {command: [echo, 1.10]}}"))
