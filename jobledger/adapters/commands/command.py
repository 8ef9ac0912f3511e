"""What every command shares: `--db`, `--json`, the ledger, and how errors end it."""

import os
import sys
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, Protocol, TypeVar

import click

from jobledger.adapters.commands.terminal import warn
from jobledger.domain.errors import BadInput, JobledgerError

if TYPE_CHECKING:
    from jobledger.adapters.client.client import Client
    from jobledger.engine.engine import Engine

F = TypeVar("F", bound=Callable[..., Any])


class Server(Protocol):
    data: str
    log: str

    def pid(self) -> int | None: ...
    def stop(self) -> bool: ...
    def programs(self) -> str: ...


class Installation(Protocol):
    @property
    def home(self) -> str: ...
    @property
    def server(self) -> Server | None:
        """The private server, unless another is named."""

    def url(self) -> str: ...
    def url_and_password(self) -> tuple[str, str | None]: ...
    def direct(self) -> "Installation": ...
    def engine(self) -> "Engine": ...
    def open(self, set_up: bool = True) -> "Client": ...


class Command(click.Command):
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        # Its group's help then wraps the first paragraph, where click would cut it short.
        self.short_help = (self.help or "").partition("\n\n")[0]
        self.params += [
            click.Option(["--json", "as_json"], is_flag=True, help="Print JSON."),
            click.Option(["--db"], metavar="URL", help="The PostgreSQL server to use."),
        ]

    def invoke(self, ctx: click.Context) -> Any:
        ctx.meta["db"] = ctx.params.pop("db")
        sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
        try:
            try:
                return super().invoke(ctx)
            finally:
                sys.stdout.flush()
        except JobledgerError as error:
            warn(" ".join([f"error: {error}", *getattr(error, "__notes__", ())]))
            ctx.exit(error.exit_status)
        except KeyboardInterrupt as interrupt:
            warn(" ".join(["interrupted.", *getattr(interrupt, "__notes__", ())]))
            ctx.exit(130)
        except UnicodeEncodeError as error:
            warn(f"error: {error.object[:80]!r} is not valid UTF-8: rename it, or type it again")
            ctx.exit(2)
        except MemoryError:
            warn("error: out of memory: give this process more, or give it less input at once")
            ctx.exit(1)
        except BrokenPipeError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
            ctx.exit(141)
        except OSError as error:
            warn(f"error: {error.filename or 'cannot go on'}: {error.strerror or error}")
            ctx.exit(1)


class Group(click.Group):
    command_class = Command


def command(name: str | None = None) -> Callable[[Callable[..., Any]], Command]:
    return click.command(name, cls=Command)


def installation() -> Installation:
    ctx = click.get_current_context()
    found: Installation = ctx.obj(ctx.meta["db"])
    return found


def open_ledger() -> "Client":
    return click.get_current_context().with_resource(installation().open())


def interrupt_on_termination() -> None:
    """Let SIGTERM and a closed terminal act as Ctrl-C does, unless `nohup` says otherwise."""
    import signal

    for number in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) is not signal.SIG_IGN:
            signal.signal(number, signal.default_int_handler)


def assignments(option: str, entries: Sequence[str]) -> dict[str, str]:
    """The values of an option that takes `KEY=VALUE`."""
    for entry in (entry for entry in entries if "=" not in entry):
        raise BadInput(f"--{option}: give a value, as in {entry}=1")
    return dict(entry.partition("=")[::2] for entry in entries)


def options(*each: Callable[[F], F]) -> Callable[[F], F]:
    """Several options as one decorator."""

    def decorate(function: F) -> F:
        for option in reversed(each):
            function = option(function)
        return function

    return decorate
