"""A step's inputs: from the directories that stand for S3, or else from S3 itself."""

import os
import re
import shutil
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, NamedTuple, cast

from msgspec import DecodeError, json

from jobledger.adapters.executors.local import unpacking
from jobledger.adapters.steps import buckets, contents
from jobledger.adapters.steps.reach import Reach
from jobledger.adapters.storage import schemes
from jobledger.adapters.storage.server import Progress
from jobledger.domain.errors import BadInput, Refused
from jobledger.domain.pipeline import uris
from jobledger.domain.pipeline.requests import Source

if TYPE_CHECKING:
    from jobledger.adapters.storage.s3 import Bucket

_MANIFEST = 'write [{"prefix": "s3://BUCKET/PREFIX/"}, "NAME", …]'


class _Item(NamedTuple):
    #: A path, or the URI of an object in S3, which has a tag.
    place: str
    tag: str | None = None


class Inputs:
    def __init__(
        self, maps: Mapping[str, str], reach: Reach, is_wanted: Callable[[], bool]
    ) -> None:
        self._maps, self._reach, self._is_wanted = maps, reach, is_wanted
        self._buckets: dict[str, Bucket] = {}

    def close(self) -> None:
        for bucket in self._buckets.values():
            bucket.close()

    def digest(self, source: Source) -> str:
        """Nothing is fetched from S3 for it but a manifest."""
        return self._digest(source, self._items(source))

    def bring(self, source: Source, into: str, spare: str) -> str:
        """Gives the digest of what was copied, since the original may have changed by now."""
        items, copies = self._items(source), {}
        with TemporaryDirectory(dir=spare) as archives:
            for name, item in items.items():
                copy = f"{archives if source.kind == 'archive' else into}/{name}"
                os.makedirs(os.path.dirname(copy), exist_ok=True)
                self._copy(item, copy)
                copies[name] = item if item.tag else _Item(copy)
            digest = self._digest(source, copies)
            for name in items if source.kind == "archive" else ():
                with open(f"{archives}/{name}", "rb") as archive:
                    unpacking.unpack(archive, into, source.uri)
        has_moved = any(item.tag for item in items.values()) and self._items(source) != items
        return contents.UNSEEN if has_moved else digest

    def _digest(self, source: Source, items: Mapping[str, _Item]) -> str:
        """A URI that stands for one file has that file's own SHA-256, which anybody can check."""
        files = {name: item.place for name, item in items.items() if item.tag is None}
        is_one = len(files) == 1 and source.kind != "manifest"
        if is_one and os.path.isfile(self._path(source.uri)):
            files = {"": files.popitem()[1]}
        return contents.tree(files, {name: item.tag for name, item in items.items() if item.tag})

    def _items(self, source: Source) -> dict[str, _Item]:
        """By their names in the step's layout."""
        uri = source.uri
        if source.kind == "manifest":
            found = {name: self._one(each) for name, each in self._manifest(uri).items()}
        elif uris.mapped(uri, self._maps):
            files = buckets.files(path := self._path(uri))
            if not (files or source.kind == "checkpoints"):
                raise BadInput(f"its input {uri} has no file at {path}")
            return {name: _Item(file) for name, file in files.items()}
        elif source.kind == "archive":
            found = {uris.parts(uri)[-1]: self._one(uri)}
        else:
            found = self._under(uri)
        if not found:
            raise BadInput(f"its input {uri} has no file")
        return found

    def _path(self, uri: str) -> str:
        self._reach.mapped(path := buckets.path_of(uri, self._maps), is_output=False)
        return path

    def _one(self, uri: str) -> _Item:
        if uris.mapped(uri, self._maps):
            if not os.path.isfile(path := self._path(uri)):
                raise BadInput(f"its input {uri} has no file at {path}")
            return _Item(path)
        self._reach.uri(uri, is_prefix=False)
        with self._bucket(uri) as bucket:
            return _Item(uri, bucket.tag(uris.split(uri)[1]))

    def _under(self, uri: str) -> dict[str, _Item]:
        """As in SageMaker, a prefix need not end with a whole name."""
        self._reach.uri(uri, is_prefix=True)
        name, prefix = uris.split(uri)
        with self._bucket(uri) as bucket:
            tags = bucket.tags(prefix)
        found: dict[str, _Item] = {}
        for key, tag in tags.items():
            if key.endswith("/"):
                continue  # It marks a folder.
            uris.parts(its := f"{uris.SCHEME}{name}/{key}")
            start = len(prefix) if key.startswith(f"{prefix}/") else prefix.rfind("/") + 1
            if (plain := "/".join(filter(None, key[start:].split("/")))) in found:
                raise BadInput(f"{its} and {found[plain].place} would be the same file: rename one")
            found[plain] = _Item(its, tag)
        return found

    def _manifest(self, uri: str) -> dict[str, str]:
        """URIs by name."""
        with TemporaryDirectory() as directory:
            self._copy(self._one(uri), copy := f"{directory}/manifest")
            with open(copy, "rb") as file:
                text = file.read().removeprefix(b"\xef\xbb\xbf")
        try:
            head, *names = json.decode(text, type=list[dict[str, str] | str])
        except (DecodeError, ValueError):
            head, names = {}, []
        prefix = head.get("prefix") if isinstance(head, dict) else None
        if not prefix or not all(isinstance(name, str) and name.strip("/") for name in names):
            raise BadInput(f"{uri} is not a manifest: {_MANIFEST}")
        found = {}
        for name in map(str, names):
            try:
                plain = "/".join(uris.parts(uris.SCHEME + name))
                uris.parts(prefix + name)
            except BadInput as error:
                raise BadInput(f"in the manifest {uri}, {error}") from None
            found[plain] = prefix + name
        return found

    def _copy(self, item: _Item, target: str) -> None:
        Progress(self._is_wanted).made()
        if item.tag is None:
            shutil.copy(item.place, target)
            return
        with self._bucket(item.place) as bucket:
            bucket.fetch(f"/{uris.split(item.place)[1]}", target)

    @contextmanager
    def _bucket(self, uri: str) -> Iterator["Bucket"]:
        name = uris.split(uri)[0]
        remedy = f"or stand a directory in for it with --map s3://{name}=DIR"
        if not re.fullmatch(r"[\w.-]+", name, re.ASCII):
            raise BadInput(f"{uri} names no bucket: write s3://BUCKET/KEY")
        try:
            if name not in self._buckets:
                server = schemes.connect(uris.SCHEME + name, Progress(self._is_wanted))
                self._buckets[name] = cast("Bucket", server)
            yield self._buckets[name]
        except FileNotFoundError:
            raise BadInput(f"S3 has no {uri}: put it there, {remedy}") from None
        except (Refused, OSError) as error:
            raise Refused(f"cannot read {uri} from S3: {error}; mend that, {remedy}") from None
