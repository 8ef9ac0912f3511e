"""S3 URIs, and the directories that a run maps them to."""

from collections.abc import Iterator, Mapping

from jobledger.domain.errors import BadInput
from jobledger.domain.site.locations import S3

SCHEME = S3


def parts(uri: str) -> list[str]:
    """The bucket, and the names in its key. None of them can lead out of a directory."""
    found = [part for part in uri.removeprefix(SCHEME).split("/") if part]
    if not uri.startswith(SCHEME) or "\0" in uri:
        raise BadInput(f"{uri!r} is not an S3 URI: write s3://BUCKET/KEY")
    if {".", ".."} & set(found):
        raise BadInput(f"{uri} has . or .. in its key, which no directory can stand for")
    return found


def split(uri: str) -> tuple[str, str]:
    """The bucket, and the key as it is written."""
    bucket, _, key = uri.removeprefix(SCHEME).partition("/")
    return bucket, key


def join(uri: str, *names: str) -> str:
    return "/".join((uri.rstrip("/"), *names))


def mapped(uri: str, maps: Mapping[str, str]) -> tuple[str, str] | None:
    """The directory of its longest prefix in whole names, and its path inside that."""
    names = parts(uri)
    for prefix in sorted(maps, key=lambda each: -len(parts(each))):
        if names[: len(first := parts(prefix))] == first:
            return maps[prefix], "/".join(names[len(first) :])
    return None


def unmapped(uri: str) -> str:
    bucket = "".join(parts(uri)[:1])
    return (
        f"its output {uri} is not mapped, and only a run on SageMaker writes to S3: "
        f"give --map s3://{bucket}=DIR"
    )


def problems(maps: Mapping[str, str]) -> Iterator[str]:
    for prefix, directory in maps.items():
        try:
            parts(prefix)
        except BadInput as error:
            yield f"in a map, {error}"
        if not directory.startswith("/") or "\0" in directory:
            yield f"{prefix} must be mapped to a directory's absolute path, not {directory!r}"
