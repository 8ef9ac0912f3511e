"""Runs a model's inference script on a Transform's records. It is sent as text into the step."""

from __future__ import annotations

import gzip
import importlib
import json
import os
import sys
from collections.abc import Iterator
from typing import Any


def _batches(data: bytes, plan: dict[str, Any]) -> Iterator[bytes]:
    batch = bytearray()
    for record in data.splitlines(keepends=True) if plan["splits"] else [data]:
        if len(record) > plan["most"]:
            sys.exit("jobledger: a record is over MaxPayloadInMB: raise it, or split by Line")
        if batch and (plan["is_single"] or len(batch) + len(record) > plan["most"]):
            yield bytes(batch)
            batch.clear()
        batch += record
    if batch:
        yield bytes(batch)


def _answer(script: Any, model: Any, batch: bytes, plan: dict[str, Any]) -> bytes:
    kind, accept = plan["type"], plan["accept"]
    body = batch.decode() if kind in ("text/csv", "application/json") else batch
    if hasattr(script, "transform_fn"):
        said = script.transform_fn(model, body, kind, accept)
    else:
        predict = getattr(script, "predict_fn", lambda data, model: model.predict(data))
        said = script.output_fn(predict(script.input_fn(body, kind), model), accept)
    said = said[0] if isinstance(said, tuple) else said
    answer: bytes = said.encode() if isinstance(said, str) else said
    return answer + b"\n" * (plan["joins"] and not answer.endswith(b"\n"))


def main(plan: dict[str, Any]) -> None:
    sys.path[:0] = [plan["code"], plan["model"] + "/code"]
    script = importlib.import_module(os.path.splitext(plan["program"])[0])
    needed = [] if hasattr(script, "transform_fn") else ["input_fn", "output_fn"]
    if missing := [name for name in ("model_fn", *needed) if not hasattr(script, name)]:
        sys.exit(f"jobledger: away from SageMaker, {plan['program']} needs {', '.join(missing)}")
    model = script.model_fn(plan["model"])
    for top, _, names in os.walk(plan["records"]):
        os.makedirs(into := plan["answers"] + top[len(plan["records"]) :], exist_ok=True)
        for name in names:
            with open(f"{top}/{name}", "rb") as file, open(f"{into}/{name}.out", "wb") as out:
                data = gzip.decompress(file.read()) if plan["is_gzip"] else file.read()
                out.writelines(_answer(script, model, b, plan) for b in _batches(data, plan))


if __name__ == "__main__":
    main(json.loads(sys.argv[1]))
