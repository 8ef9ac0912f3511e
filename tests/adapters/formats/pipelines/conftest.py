import json
from textwrap import dedent

import pytest

from jobledger.adapters.formats.reading import read_pipeline
from jobledger.domain.pipeline.graph import Graph


@pytest.fixture
def reading(workdir):
    """Of YAML text, or of data as JSON, in a file outside the current directory."""
    (workdir / "project").mkdir()

    def read(content):
        path = workdir / "project/flow.yaml"
        path.write_text(
            dedent(content) if isinstance(content, str) else json.dumps(content, indent=1)
        )
        return read_pipeline("project/flow.yaml")

    return read


@pytest.fixture
def read(reading):
    return lambda content: reading(content).pipeline


@pytest.fixture
def needs():
    def by_name(definition):
        steps = definition.steps
        pairs = zip(steps, Graph(definition).needs, strict=True)
        return {step.name: {steps[n].name for n in places} for step, places in pairs}

    return by_name
