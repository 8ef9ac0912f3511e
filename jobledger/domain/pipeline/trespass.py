"""A step of a run that a submitter's token started keeps out of other owners' directories."""

import posixpath
import re
from collections.abc import Iterator
from typing import Any
from urllib.parse import unquote

from msgspec import json

from jobledger.domain.errors import BadInput, Forbidden
from jobledger.domain.job.work import Fence, Work
from jobledger.domain.pipeline import requests, uris
from jobledger.domain.pipeline.requests import UNKNOWN
from jobledger.domain.site import homes

#: SageMaker also takes an object's web address, with the bucket in its host or in its path.
_WEB_ADDRESS = re.compile(r"(?is)https://(?:([^/]+)\.)?s3[.-][^/]*/(.*)")


def check(work: Work, directory: str, is_on_sagemaker: bool) -> None:
    """Raises `Forbidden`. It goes by names alone, and the worker looks again through links.

    A relative path is from `directory`, and is left to the worker if that is not absolute.
    """
    if (fence := work.placement.fence) is None:
        return
    for name in (*work.reads, *work.writes):
        if (path := posixpath.join(directory, name)).startswith("/"):
            _check(fence, path, is_directory=False)
    if is_on_sagemaker:
        _check_request(fence, work)
    elif work.type in requests.TYPES:
        try:
            places = list(_places(work))
        except BadInput:
            return  # It is refused for that.
        for place, is_directory in places:
            _check(fence, place, is_directory)


def _places(work: Work) -> Iterator[tuple[str, bool]]:
    task = requests.read(work)
    inputs = [(each.uri, False) for each in task.sources]
    for uri, is_output in [*inputs, *((each.uri, True) for each in task.sinks)]:
        if not uri.startswith(UNKNOWN):
            found = uris.mapped(uri, work.placement.maps)
            yield (posixpath.join(*found), is_output) if found else (uri, True)


def _check_request(fence: Fence, work: Work) -> None:
    """SageMaker reads more of a request than we do, so every URI in it counts."""
    for text in _texts([json.decode(work.request), json.decode(work.model)]):
        if found := _WEB_ADDRESS.fullmatch(text):
            names = filter(None, [found[1] and found[1].lower(), unquote(found[2])])
            _check(fence, uris.SCHEME + "/".join(names), is_directory=True)
        elif text.startswith(uris.SCHEME):
            _check(fence, text, is_directory=True)
        elif text.endswith("ManifestFile") and any(r.startswith(uris.SCHEME) for r in fence.roots):
            raise Forbidden(
                f"a {text} could lead SageMaker into other users' directories: use an S3Prefix"
            )


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield str(requests.loose(value))
    elif isinstance(value, dict | list):
        for each in value.values() if isinstance(value, dict) else value:
            yield from _texts(each)


def _check(fence: Fence, place: str, is_directory: bool) -> None:
    """Of a place that is partly unknown, only the whole names before that count."""
    head, is_open, _ = place.partition(UNKNOWN)
    if is_open:
        place, is_directory = head.rpartition("/")[0] + "/", False
    homes.check(fence, place, is_directory)
