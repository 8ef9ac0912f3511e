"""Calls to AWS, whose every failure is either worth repeating or is not."""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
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
    "|TokenRefreshRequired"
)
#: SageMaker has one code, ValidationException, for these and for a wrong request.
_ABSENT = re.compile("NotFound|NoSuch|not found|could not find|does not exist", re.IGNORECASE)
_TAKEN = re.compile("ResourceInUse|already exist", re.IGNORECASE)
_QUOTA = re.compile(r"' is (\d+)\b.* request delta of (\d+)", re.DOTALL)
#: What botocore raises when a profile, its process or its single sign-on gives no credentials.
_NO_CREDENTIALS = (
    exceptions.CredentialRetrievalError,
    exceptions.SSOError,
    exceptions.TokenRetrievalError,
)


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
        found = _QUOTA.search(message)
        #: Whether the quota would hold the request if nothing else used it. None if it is not said.
        self.would_fit = int(found[2]) <= int(found[1]) if found else None


@contextmanager
def sorting_failures(operation: str) -> Iterator[None]:
    try:
        yield
    except exceptions.ClientError as error:
        said = error.response.get("Error", {})
        code, message = str(said.get("Code")), str(said.get("Message"))
        status = error.response.get("ResponseMetadata", {}).get("HTTPStatusCode", 400)
        # Another operation is the one by which botocore renews a role's credentials.
        if _UNKNOWN_CALLER.search(code) or error.operation_name != operation:
            # Its message may quote the signed request, with the session's token.
            raise SignedOut(f"AWS does not accept the worker's credentials ({code})") from None
        if status >= 500 or status == 429 or _PASSING.search(code):
            raise Outage(f"{code}: {message}") from None
        raise Rejected(code, message) from None
    except exceptions.ParamValidationError as error:
        raise Rejected("Invalid", "; ".join(str(error).splitlines()[1:])) from None
    except exceptions.NoCredentialsError:
        raise SignedOut("the worker has no AWS credentials") from None
    except _NO_CREDENTIALS as error:
        raise SignedOut(f"the worker cannot get its AWS credentials: {error}") from None
    except exceptions.BotoCoreError as error:
        raise Outage(str(error)) from None
    except RuntimeError as error:
        if "still expired" not in str(error):  # botocore has no class for it.
            raise
        raise SignedOut("the worker's AWS credentials have expired") from None


class Service:
    client: Any

    def __init__(self, name: str, sign_in: Callable[[], None]) -> None:
        self.name, self._sign_in = name, sign_in

    def call(self, operation: str, **request: Any) -> Json:
        with self._calling(operation):
            answer: Json = getattr(self.client, xform_name(operation))(**request)
        answer.pop("ResponseMetadata", None)
        return answer

    def items(self, operation: str, key: str, **request: Any) -> Iterator[Json]:
        with self._calling(operation):
            for page in self.client.get_paginator(xform_name(operation)).paginate(**request):
                yield from page.get(key, ())

    @contextmanager
    def _calling(self, operation: str) -> Iterator[None]:
        try:
            with sorting_failures(operation):
                yield
        except SignedOut:
            # boto3 reads a file of credentials once. One that is being rewritten is read next time.
            with suppress(Refused):
                self._sign_in()
            raise


class Aws:
    """Credentials are wherever boto3 finds the worker's own."""

    def __init__(self, settings: Settings) -> None:
        self._settings, self._clients = settings, list[Any]()
        self._services = [Service(name, self._sign_in) for name in ("sagemaker", "logs", "s3")]
        self.sagemaker, self.logs, self.s3 = self._services
        self._sign_in()

    def close(self) -> None:
        for client in self._clients:
            client.close()

    def _sign_in(self) -> None:
        try:
            session = boto3.Session(region_name=self._settings.region)
            clients = [
                session.client(each.name, endpoint_url=self._settings.endpoint, config=_CONFIG)
                for each in self._services
            ]
        except exceptions.NoRegionError:
            raise Refused("a SageMaker site needs a region: give --option region=NAME") from None
        except (exceptions.BotoCoreError, ValueError) as error:
            raise Refused(f"the worker's AWS settings cannot be used: {error}") from None
        self.close()
        self._clients = clients
        for service, client in zip(self._services, clients, strict=True):
            service.client = client
