"""Gives a Transform's records to its model: to its inference script, or to its image's server.

It is sent as text, so it uses only the standard library.
"""

from __future__ import annotations

import gzip
import http.client
import importlib
import json
import os
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import closing, suppress
from io import BufferedIOBase
from typing import Any

#: Seconds for which a server may take to answer /ping, with the pull of its image.
_STARTUP = 3600


def _records(file: BufferedIOBase, splits: bool, most: int) -> Iterator[bytes]:
    """No more of the file is held than shows that a record is too large."""
    rest = bytearray()
    while len(rest) <= most and (piece := file.read(1 << 20)):
        rest += piece
        if splits and (b"\n" in piece or b"\r" in rest[-len(piece) - 1 :]):
            # The last may go on in the next piece, if only with the LF of a CRLF.
            *lines, rest = rest.splitlines(keepends=True)
            yield from map(bytes, lines)
    yield from bytes(rest).splitlines(keepends=True) if splits else [bytes(rest)]


def _batches(file: BufferedIOBase, plan: dict[str, Any]) -> Iterator[bytes]:
    batch, is_single = bytearray(), plan["strategy"] == "SingleRecord"
    most = int(6 if plan["payload"] is None else plan["payload"]) << 20 or 1 << 62
    for record in _records(file, plan["splits"], most):
        if len(record) > most:
            sys.exit("jobledger: a record is over MaxPayloadInMB: raise it, or split by Line")
        if batch and (is_single or len(batch) + len(record) > most):
            yield bytes(batch)
            batch.clear()
        batch += record
    if batch:
        yield bytes(batch)


def _by_script(plan: dict[str, Any]) -> Callable[[bytes], bytes]:
    sys.path[:0] = [plan["code"], plan["model"] + "/code"]
    script: Any = importlib.import_module(os.path.splitext(plan["program"])[0])
    needed = [] if hasattr(script, "transform_fn") else ["input_fn", "output_fn"]
    if missing := [name for name in ("model_fn", *needed) if not hasattr(script, name)]:
        sys.exit(f"jobledger: away from SageMaker, {plan['program']} needs {', '.join(missing)}")
    model = script.model_fn(plan["model"])
    kind, accept = plan["type"], plan["accept"] or "application/json"

    def answer(batch: bytes) -> bytes:
        body = batch.decode() if kind in ("text/csv", "application/json") else batch
        if hasattr(script, "transform_fn"):
            said = script.transform_fn(model, body, kind, accept)
        else:
            predict = getattr(script, "predict_fn", lambda data, model: model.predict(data))
            said = script.output_fn(predict(script.input_fn(body, kind), model), accept)
        said = said[0] if isinstance(said, tuple) else said
        return said.encode() if isinstance(said, str) else bytes(said)

    return answer


def _by_server(plan: dict[str, Any], port: int) -> Callable[[bytes], bytes]:
    headers = {"Content-Type": plan["type"], "Accept": plan["accept"] or "*/*"}
    faults = (OSError, http.client.HTTPException)

    def ask(path: str, body: bytes | None = None) -> tuple[int, bytes]:
        timeout = 2 if body is None else int(plan["timeout"])
        with closing(http.client.HTTPConnection("127.0.0.1", port, timeout=timeout)) as server:
            server.request("GET" if body is None else "POST", path, body, headers if body else {})
            response = server.getresponse()
            return response.status, response.read()

    def answer(batch: bytes) -> bytes:
        try:
            status, said = ask("/invocations", batch)
        except faults as error:
            sys.exit(f"jobledger: the model's server gave no answer to /invocations: {error}")
        if status != 200:
            sys.exit(f"jobledger: the model's server answered {status}: {said[:500]!r}")
        return said

    deadline = time.monotonic() + _STARTUP
    while True:
        with suppress(*faults):
            if ask("/ping")[0] == 200:
                break
        if time.monotonic() > deadline:
            sys.exit(f"jobledger: the model's server did not answer /ping in {_STARTUP} s")
        time.sleep(0.1)
    # A server need not have this route. What the request says outranks it.
    with suppress(*faults, ValueError, AttributeError):
        status, said = ask("/execution-parameters")
        its = json.loads(said) if status == 200 else {}
        plan["payload"] = its.get("MaxPayloadInMB") if plan["payload"] is None else plan["payload"]
        if not plan["strategy"] and its.get("BatchStrategy", "").upper().startswith("SINGLE"):
            plan["strategy"] = "SingleRecord"
    return answer


def main(plan: dict[str, Any], port: str | None = None) -> None:
    answer = _by_server(plan, int(port)) if port else _by_script(plan)
    opened: Any = gzip.open if plan["is_gzip"] else open
    for top, _, names in os.walk(plan["records"]):
        os.makedirs(into := plan["answers"] + top[len(plan["records"]) :], exist_ok=True)
        for name in names:
            with opened(f"{top}/{name}", "rb") as file, open(f"{into}/{name}.out", "wb") as out:
                for said in map(answer, _batches(file, plan)):
                    out.write(said + b"\n" * (plan["joins"] and not said.endswith(b"\n")))


if __name__ == "__main__":
    main(json.loads(sys.argv[1]), *sys.argv[2:])
