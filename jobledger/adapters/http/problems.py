"""Errors as RFC 9457 problem details, and back."""

from msgspec import DecodeError, Struct, json

from jobledger.domain import errors
from jobledger.domain.errors import JobledgerError
from jobledger.domain.simulation.scenario import BadChange

MEDIA_TYPE = "application/problem+json"
_URN = "urn:jobledger:problem:"


class TooLarge(errors.BadInput):
    """A request is past a stated limit."""


class TooMany(errors.Unreachable):
    """A token has made more requests than it may."""


#: The most particular first.
_KINDS: dict[type[JobledgerError], tuple[str, int, str]] = {
    errors.Unauthenticated: ("unauthenticated", 401, "No valid token"),
    errors.Forbidden: ("forbidden", 403, "Not for this token"),
    errors.NotYet: ("not-yet", 404, "It did not exist yet"),
    errors.Removed: ("removed", 410, "Removed under the retention policy"),
    errors.NotFound: ("not-found", 404, "Not found"),
    TooLarge: ("too-large", 413, "Too large"),
    TooMany: ("too-many", 429, "Too many requests"),
    errors.BadInput: ("bad-input", 400, "Bad input"),
    errors.Unreachable: ("unreachable", 503, "The ledger cannot be reached"),
    errors.Refused: ("refused", 409, "Refused"),
    JobledgerError: ("conflict", 409, "Conflict"),
}


class Problem(Struct, omit_defaults=True):
    type: str
    title: str
    status: int
    detail: str
    #: The keys that lead to the fault in a what-if's changes.
    place: tuple[str | int, ...] | None = None


def of(error: JobledgerError) -> Problem:
    name, status, title = next(each for kind, each in _KINDS.items() if isinstance(error, kind))
    place = tuple(error.place) if isinstance(error, BadChange) else None
    return Problem(_URN + name, title, status, str(error).encode(errors="replace").decode(), place)


def error_in(body: bytes, status: int, url: str) -> JobledgerError:
    try:
        problem = json.decode(body, type=Problem)
    except DecodeError:
        # A proxy answers for a server that is down, and so does whatever is at a wrong address.
        if status == 413:
            return TooLarge(f"a proxy in front of {url} refused the request as too large")
        return errors.Unreachable(f"{url} answered {status}, and not as a Jobledger server does")
    if problem.place is not None:
        # The detail begins with the place already.
        bad = BadChange(problem.place, "")
        bad.args = (problem.detail,)
        return bad
    for kind, (name, _, _) in _KINDS.items():
        if problem.type == _URN + name:
            return kind(problem.detail)
    if status >= 500:
        return JobledgerError(f"the server failed: {problem.detail}")
    return errors.Refused(f"{url} answered {status}: {problem.detail}. Is it of the same version?")
