"""What a step has in S3: fingerprints for the cache, and its property files."""

import hashlib
from collections.abc import Iterable, Iterator
from contextlib import closing
from io import BytesIO

from msgspec import Raw, json
from msgspec.structs import replace

from jobledger.adapters.executors.local.collection import Store
from jobledger.adapters.executors.sagemaker import kinds
from jobledger.adapters.executors.sagemaker.aws import Json, Rejected, Service, sorting_failures
from jobledger.domain.errors import BadInput
from jobledger.domain.job.events import File
from jobledger.domain.job.work import Work
from jobledger.domain.pipeline import requests, uris
from jobledger.domain.quantities import format_size
from jobledger.engine.pipelines.stages import MOST_BYTES

#: Stands for contents that were not seen, and so match nothing.
UNSEEN = {"": "unseen"}
#: Listing more would hold up every other job.
_MOST_OBJECTS = 50_000


class Contents:
    def __init__(self, s3: Service, work: Work, kind: kinds.Kind, request: Json) -> None:
        self._s3, self._work = s3, work
        sent = replace(work, request=Raw(json.encode(request)), name=request.get(kind.name, ""))
        try:
            self._task = requests.read(sent) if work.type in requests.TYPES else None
        except BadInput:
            self._task = None  # SageMaker may know better.

    def inputs(self) -> dict[str, str]:
        """Unseen if any is more than a prefix in S3: a manifest, a query or a file system."""
        task = self._task
        if task is None or task.lacks or any(each.kind == "manifest" for each in task.sources):
            return UNSEEN
        return self._fingerprints(each.uri for each in task.sources if each.kind != "checkpoints")

    def outputs(self) -> dict[str, str]:
        return self._fingerprints(each.uri for each in self._task.sinks) if self._task else UNSEEN

    def hit(self, inputs: dict[str, str]) -> str | None:
        for each in self._work.candidates:
            is_same = inputs == each.inputs and UNSEEN not in (inputs, each.outputs)
            if is_same and self._fingerprints(each.outputs) == each.outputs:
                return each.step
        return None

    def property_files(self, store: Store) -> Iterator[File]:
        places = {each.name: each.uri for each in self._task.sinks} if self._task else {}
        for file in self._work.property_files:
            if place := places.get(file.output or ""):
                yield self._fetch(file.file_name, uris.join(place, file.path), store)
            else:
                yield File("output", file.file_name, note="the step has no such output in S3")

    def _fetch(self, name: str, uri: str, store: Store) -> File:
        bucket, key = _split(uri)
        try:
            found = self._s3.call("GetObject", Bucket=bucket, Key=key)
        except Rejected as rejected:
            return File("output", name, note=f"cannot read {uri}: {rejected}")
        with sorting_failures("GetObject"), closing(found["Body"]) as body:
            if (size := found["ContentLength"]) > MOST_BYTES:
                return File("output", name, size, note=f"{uri} is over {format_size(MOST_BYTES)}")
            return File("output", name, size, store(BytesIO(body.read()))[0])

    def _fingerprints(self, places: Iterable[str]) -> dict[str, str]:
        """Of each prefix's keys, ETags and sizes, which change whenever its contents do."""
        found, count = {}, 0
        try:
            for uri in places:
                (bucket, key), digest = _split(uri), hashlib.sha256()
                for each in self._s3.items("ListObjectsV2", "Contents", Bucket=bucket, Prefix=key):
                    if (count := count + 1) > _MOST_OBJECTS:
                        return UNSEEN
                    digest.update(json.encode([each["Key"], each["ETag"], each["Size"]]))
                found[uri] = digest.hexdigest()
        except Rejected:
            return UNSEEN
        return found


def _split(uri: str) -> tuple[str, str]:
    bucket, _, key = uri.removeprefix(uris.SCHEME).partition("/")
    return bucket, key
