"""Calls to AWS, whose every failure is either worth repeating or is not."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import boto3
from botocore import exceptions, xform_name
from botocore.config import Config

from jobledger.adapters.executors.sagemaker.settings import Settings
from jobledger.domain.errors import Refused

Json = dict[str, Any]

#: The driver repeats calls itself, so that a wait for one holds up no other.
_CONFIG = Config(connect_timeout=5, read_timeout=30, retries={"total_max_attempts": 1})
_PASSING = re.compile("Throttl|TooManyRequests|RequestLimit|SlowDown|RequestTimeout|Unavailable")
_UNKNOWN_CALLER = re.compile(
    "Expired|UnrecognizedClient|InvalidClientTokenId|InvalidAccessKeyId|InvalidToken|Signature"
)
#: SageMaker has one code, ValidationException, for these and for a wrong request.
_ABSENT = re.compile("NotFound|NoSuch|not found|could not find|does not exist", re.IGNORECASE)
_TAKEN = re.compile("ResourceInUse|already exist|must be unique", re.IGNORECASE)


class Outage(Exception):
    """No answer, a fault or throttling. The call may have had its effect."""


class SignedOut(Outage):
    """Credentials may be renewed while a worker runs, and no job is to blame."""


class Rejected(Exception):
    def __init__(self, code: str, message: str) -> None:
        super().__init__(f"{code}: {message}")
        self.is_denied = code.startswith("AccessDenied")
        self.is_absent = not self.is_denied and bool(_ABSENT.search(str(self)))
        self.is_taken = bool(_TAKEN.search(str(self)))
        self.is_over_quota = code == "ResourceLimitExceeded"


@contextmanager
def sorting_failures() -> Iterator[None]:
    try:
        yield
    except exceptions.ClientError as error:
        said = error.response.get("Error", {})
        code, message = str(said.get("Code")), str(said.get("Message"))
        status = error.response.get("ResponseMetadata", {}).get("HTTPStatusCode", 400)
        if _UNKNOWN_CALLER.search(code):
            # Its message may quote the signed request, with the session's token.
            raise SignedOut(f"AWS does not accept the worker's credentials ({code})") from None
        if status >= 500 or status == 429 or _PASSING.search(code):
            raise Outage(f"{code}: {message}") from None
        raise Rejected(code, message) from None
    except exceptions.ParamValidationError as error:
        raise Rejected("Invalid", "; ".join(str(error).splitlines()[1:])) from None
    except exceptions.NoCredentialsError:
        raise SignedOut("the worker has no AWS credentials") from None
    except exceptions.BotoCoreError as error:
        raise Outage(str(error)) from None


class Service:
    def __init__(self, client: Any) -> None:
        self.client = client

    def call(self, operation: str, **request: Any) -> Json:
        with sorting_failures():
            answer: Json = getattr(self.client, xform_name(operation))(**request)
        answer.pop("ResponseMetadata", None)
        return answer

    def items(self, operation: str, key: str, **request: Any) -> Iterator[Json]:
        with sorting_failures():
            for page in self.client.get_paginator(xform_name(operation)).paginate(**request):
                yield from page.get(key, ())


class Aws:
    """Credentials are wherever boto3 finds the worker's own."""

    def __init__(self, settings: Settings) -> None:
        try:
            session = boto3.Session(region_name=settings.region)
            self.sagemaker, self.logs, self.s3 = (
                Service(session.client(name, endpoint_url=settings.endpoint, config=_CONFIG))
                for name in ("sagemaker", "logs", "s3")
            )
        except exceptions.NoRegionError:
            raise Refused("a SageMaker site needs a region: give --option region=NAME") from None
        except (exceptions.BotoCoreError, ValueError) as error:
            raise Refused(f"the worker's AWS settings cannot be used: {error}") from None

    def close(self) -> None:
        for service in (self.sagemaker, self.logs, self.s3):
            service.client.close()
