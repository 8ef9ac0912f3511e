"""A pipeline that came in a request. Nothing of the reader's own machine goes into it."""

import os
from typing import Any

from msgspec import json

from jobledger.adapters.formats import json_tree
from jobledger.adapters.formats.experiments.section import File, Section, Start
from jobledger.adapters.formats.pipelines import native, sagemaker
from jobledger.adapters.formats.source import Reading, Source
from jobledger.domain import strict_json


class _Sent(File):
    is_on_disk = False

    def resolve(self, path: str) -> str:
        return os.path.join("/", path)


def read(document: dict[str, Any]) -> Reading:
    """A native pipeline, or a SageMaker definition. Workflows name files beside them."""
    # A file's limit on depth holds. Its lines would mean nothing, so errors get no text.
    if strict_json.is_deeper(json.encode(document), json_tree.DEEPEST):
        raise Source("pipeline", "").error(None, json_tree.TOO_DEEP)
    file = _Sent(Source("pipeline", ""), Start())
    top, is_sagemaker = Section(file, (), document), sagemaker.is_definition(document)
    if not (is_sagemaker or top.get("steps")):
        raise top.error("give a native pipeline, which has `steps`, or a SageMaker definition")
    definition = sagemaker.definition(top) if is_sagemaker else native.definition(top)
    kind = "sagemaker" if is_sagemaker else "pipeline"
    return Reading(kind, [], file.warnings, pipeline=definition)
