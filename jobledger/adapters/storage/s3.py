"""Storage in an S3 bucket. The endpoint and the keys are the worker's, and never the site's."""

import configparser
import os
from collections.abc import Coroutine
from typing import Any, TypeVar
from urllib.parse import unquote

from botocore import exceptions  # type: ignore[import-untyped,unused-ignore]
from s3fs import S3FileSystem

from jobledger.adapters.storage import watching
from jobledger.adapters.storage.server import Progress
from jobledger.domain.errors import Refused

T = TypeVar("T")
_PART, _MOST_PARTS, _PARTS_AT_ONCE = 8 << 20, 10_000, 4
#: An upload reports progress only after whole parts, which a slow line takes long to carry.
_UPLOAD_PATIENCE = 10


class _Files(S3FileSystem):  # type: ignore[misc]
    retries = 2

    def split_path(self, path: str) -> tuple[str, str, None]:
        """s3fs would cut a key short at `?versionId=`."""
        bucket, _, key = path.partition("/")
        return bucket, key, None


def connect(url: str, progress: Progress) -> "Bucket":
    first, _, rest = url.partition("://")[2].partition("/")
    root = unquote(rest if "@" in first else f"{first}/{rest}").strip("/")
    if not root or not first or ":" in first:
        raise Refused("write s3://BUCKET/PREFIX or s3://USER@ENDPOINT-NAME/BUCKET/PREFIX")
    return Bucket(root, _pegasus_account(first) if "@" in first else {}, progress)


class Bucket:
    def __init__(self, root: str, account: dict[str, Any], progress: Progress) -> None:
        self._root, self._progress = root, progress
        config = {
            "connect_timeout": progress.timeout,
            "read_timeout": progress.timeout * _UPLOAD_PATIENCE,
            "retries": {"total_max_attempts": 2},
        }
        self._files = _Files(**account, config_kwargs=config, skip_instance_cache=True)
        # Loading botocore's models and finding keys is no silence of the server's.
        self._client = self._finish(self._files.set_session(), _UPLOAD_PATIENCE)

    def fetch(self, lfn: str, target: str) -> None:
        callback = watching.callback(self._progress)
        self._finish(self._files._get_file(self._root + lfn, target, callback, max_concurrency=1))

    def tags(self, prefix: str) -> dict[str, str]:
        """By the key of each object that begins so: what changes whenever its contents do."""
        found, query = dict[str, str](), {"Bucket": self._root, "Prefix": prefix}
        while True:
            page = self._finish(self._files._call_s3("list_objects_v2", **query))
            found |= {o["Key"]: f"{o['ETag']} {o['Size']}" for o in page.get("Contents", ())}
            if not page.get("IsTruncated"):
                return found
            query["ContinuationToken"] = page["NextContinuationToken"]

    def tag(self, key: str) -> str:
        """The same of one object, for which the right to read it is enough."""
        head = self._finish(self._files._call_s3("head_object", Bucket=self._root, Key=key))
        return f"{head['ETag']} {head['ContentLength']}"

    def create(self, lfn: str, source: str) -> None:
        # Asked first, since not every store heeds If-None-Match.
        if self._has(lfn):
            raise FileExistsError
        part = max(_PART, os.path.getsize(source) // _MOST_PARTS + 1)
        upload = self._files._put_file(
            source, self._root + lfn, watching.callback(self._progress),
            chunksize=part, max_concurrency=_PARTS_AT_ONCE, mode="create",
        )  # fmt: skip
        try:
            self._finish(upload, _UPLOAD_PATIENCE)
        except OSError as error:
            if _code(error) in ("PreconditionFailed", "ConditionalRequestConflict"):
                raise FileExistsError from None
            raise

    def remove(self, lfn: str) -> None:
        self._finish(self._files._rm_file(self._root + lfn))

    def close(self) -> None:
        self._finish(self._client.close())

    def _has(self, lfn: str) -> bool:
        bucket, key, _ = self._files.split_path(self._root + lfn)
        try:
            self._finish(self._files._call_s3("head_object", Bucket=bucket, Key=key))
        except (FileNotFoundError, PermissionError):  # Keys may allow writing and not reading.
            return False
        return True

    def _finish(self, work: Coroutine[Any, Any, T], patience: float = 1) -> T:
        try:
            return watching.finish(work, self._progress, patience)
        except (exceptions.NoCredentialsError, exceptions.PartialCredentialsError):
            raise ConnectionError(
                "the worker has no keys for it: set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, "
                "or AWS_PROFILE"
            ) from None
        except (exceptions.ConnectionError, exceptions.HTTPClientError) as error:
            raise ConnectionError(f"cannot reach its endpoint ({type(error).__name__})") from None
        except FileNotFoundError as error:
            if _code(error) == "NoSuchBucket":
                raise Refused(f"there is no bucket {self._root.partition('/')[0]}") from None
            raise


def _code(error: OSError) -> str | None:
    cause = error.__cause__
    return (
        cause.response["Error"].get("Code") if isinstance(cause, exceptions.ClientError) else None
    )


def _pegasus_account(identity: str) -> dict[str, Any]:
    """`identity` is `user@name`. What Pegasus's file lacks is left to AWS's own settings."""
    path = os.path.expanduser(os.environ.get("PEGASUS_CREDENTIALS", "~/.pegasus/credentials.conf"))
    file, name = configparser.ConfigParser(interpolation=None), identity.rpartition("@")[2]
    try:
        with open(path, encoding="utf-8-sig") as text:
            file.read_file(text)
    except FileNotFoundError:
        pass
    except (OSError, ValueError, configparser.Error) as error:
        # The parser's own message quotes the line, which could hold a key.
        reason = getattr(error, "strerror", "it is not an INI file in UTF-8")
        raise Refused(f"cannot read {path}: {reason}") from None
    endpoint = file.get(name, "endpoint", fallback=None)
    is_implied = name == "amazon" or {"AWS_ENDPOINT_URL", "AWS_ENDPOINT_URL_S3"} & os.environ.keys()
    if not (endpoint or is_implied):
        raise Refused(
            f"the worker knows no endpoint {name}: give [{name}] an endpoint in {path}, "
            "or set AWS_ENDPOINT_URL"
        )
    return {
        "endpoint_url": endpoint,
        "key": file.get(identity, "access_key", fallback=None),
        "secret": file.get(identity, "secret_key", fallback=None),
        "client_kwargs": {"region_name": file.get(name, "region", fallback=None)},
    }
