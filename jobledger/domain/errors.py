"""The errors that users see. Each message names the cause and, where there is one, the remedy."""


def shortened(message: str) -> str:
    """A message may quote a value of any length. Its cause and its remedy are at its ends."""
    return message if len(message) <= 800 else f"{message[:300]} … {message[-300:]}"


class JobledgerError(Exception):
    """The base of every error that Jobledger raises on purpose."""

    exit_status = 1


class Refused(JobledgerError):
    """The command was understood, and the answer is no."""


class Unauthenticated(Refused):
    """A request over HTTP has no valid token."""


class Forbidden(Refused):
    """The token is valid, and may not do that."""


class NotFound(Refused):
    """There is no such job, site, attempt or file."""


class NotYet(NotFound):
    """It exists, but did not at the point in the past that was asked about."""


class Removed(NotFound):
    """The retention policy has removed the file."""


class BadInput(JobledgerError, ValueError):
    """A value or a file cannot be read."""

    exit_status = 2


class Unreachable(JobledgerError):
    """The ledger cannot be reached, or the connection to it was lost."""

    exit_status = 3
