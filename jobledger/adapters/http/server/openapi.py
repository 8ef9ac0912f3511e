"""The OpenAPI document: FastAPI's list of routes, with the schemas of their shapes."""

from collections.abc import Iterator
from typing import Any

from fastapi import FastAPI
from fastapi.openapi.utils import get_openapi
from msgspec import json, structs
from pydantic import BaseModel

from jobledger.adapters.client.jobspec import JobSpec
from jobledger.adapters.client.views import EventInfo
from jobledger.adapters.http import problems
from jobledger.adapters.http.server import shapes
from jobledger.adapters.http.server.describable import describable
from jobledger.adapters.http.server.shapes import Shape
from jobledger.engine.access.roles import ROLES

_Node = dict[str, Any]

_REF = "#/components/schemas/{name}"
_DESCRIPTION = "The system of record for batch jobs. Sizes are bytes, and durations seconds."
_PORT = "For Jobledger's own client and workers, of the same version. It may change in any release."
_PROBLEMS = {
    "400": "Bad input.",
    "401": "No valid token.",
    "403": "Not for this token.",
    "404": "There is no such thing, or it did not exist yet.",
    "409": "Understood, and refused.",
    "413": "Past a limit on size.",
    "429": "Past a limit on rate or on streams. See Retry-After.",
    "503": "The ledger's database cannot be reached. See Retry-After.",
}


def document(app: FastAPI) -> _Node:
    whole = get_openapi(
        title=app.title, version=app.version, description=_DESCRIPTION, routes=app.routes,
        tags=[{"name": "port", "description": _PORT}],
    )  # fmt: skip
    shaped = [
        (operation, shapes.SHAPES[operation.pop(shapes.KEY)])
        for path in whole["paths"].values()
        for operation in path.values()
        if shapes.KEY in operation
    ]
    kinds = [problems.Problem, EventInfo, *(kind for _, it in shaped for kind in _kinds(it))]
    found, named = json.schema_components(
        list(map(describable, kinds)), schema_hook=_model, ref_template=_REF
    )
    problem, _, *rest = found
    schemas = iter(rest)
    for operation, shape in shaped:
        _describe(operation, shape, schemas)
    job = JobSpec.model_json_schema(ref_template=_REF.format(name="{model}"))
    answers = {
        status: {"description": text, "content": {problems.MEDIA_TYPE: {"schema": problem}}}
        for status, text in _PROBLEMS.items()
    }
    components = whole.setdefault("components", {})
    theirs = components.get("schemas", {})
    components["schemas"] = theirs | named | job.pop("$defs") | {"JobSpec": job}
    for schema in components["schemas"].values():
        for field in schema.get("properties", {}).values():
            _drop_false_default(field)
    components["responses"] = {f"Problem{status}": each for status, each in answers.items()}
    components["securitySchemes"] = {"token": {"type": "http", "scheme": "bearer"}}
    for name in ("HTTPValidationError", "ValidationError"):
        components["schemas"].pop(name, None)
    for path in whole["paths"].values():
        for operation in path.values():
            operation["responses"].pop("422", None)
    return whole


def _drop_false_default(field: _Node) -> None:
    """Such a default only stands for leaving the field out, and may not be sent."""
    default = field.get("default", ...)
    if (default is None and "type" in field) or (default == () and field.get("minItems")):
        del field["default"]


def _model(kind: type) -> _Node:
    if not issubclass(kind, BaseModel):
        raise NotImplementedError
    return {"$ref": _REF.format(name=kind.__name__)}


def _parameters(shape: Shape) -> Iterator[tuple[str, structs.FieldInfo]]:
    for place, kind in (("path", shape.path), ("query", shape.query), ("header", shape.headers)):
        yield from ((place, each) for each in (structs.fields(kind) if kind else ()))


def _kinds(shape: Shape) -> Iterator[Any]:
    """In the order in which `_describe` takes their schemas."""
    yield from (each.type for _, each in _parameters(shape))
    yield from (shape.body, shape.answer)


def _describe(operation: _Node, shape: Shape, schemas: Iterator[_Node]) -> None:
    if parameters := [_parameter(*each, next(schemas)) for each in _parameters(shape)]:
        operation["parameters"] = parameters
    body, answer = _content(shape.body_type, next(schemas)), next(schemas)
    if shape.body is not None:
        is_struct = hasattr(shape.body, "__struct_fields__")
        is_required = not is_struct or any(each.required for each in structs.fields(shape.body))
        operation["requestBody"] = {"required": is_required, "content": body}
    responses = operation["responses"]
    responses[min(responses)]["content"] = _content(shape.answer_type, answer)
    if shape.needs:
        operation["security"], operation["x-roles"] = [{"token": []}], list(ROLES[shape.needs])
        responses |= {it: {"$ref": f"#/components/responses/Problem{it}"} for it in _PROBLEMS}


def _parameter(place: str, field: structs.FieldInfo, schema: _Node) -> _Node:
    # In a URL, none is said by leaving the parameter out.
    choices = [each for each in schema.get("anyOf", ()) if each != {"type": "null"}]
    if len(choices) == 1:
        schema = {key: value for key, value in schema.items() if key != "anyOf"} | choices[0]
    if not field.required and field.default not in (None, ()):
        schema = schema | {"default": field.default}
    return {"name": field.encode_name, "in": place, "required": field.required, "schema": schema}


def _content(media_type: str, schema: _Node) -> _Node:
    is_json = media_type == shapes.JSON
    return {media_type: {"schema": schema if is_json else {"type": "string", "format": "binary"}}}
