"""`webhook`."""

import re
import sys

import click

from jobledger.adapters.client.feeding import After, KeyedWebhook, WebhookInfo
from jobledger.adapters.commands import data, terminal
from jobledger.adapters.commands.command import Group, open_ledger
from jobledger.domain.errors import BadInput

_POSITION = "N|now"


def _after(text: str) -> After:
    if text.strip().lower() == "now":
        return "now"
    if not re.fullmatch("[0-9]{1,18}", text.strip()):
        raise BadInput(f"--after: {text!r} is not a position: give a whole number, or now")
    return int(text)


@click.group(cls=Group)
def webhook() -> None:
    """Have `jobledger serve` send events to other services, signed and in order."""


@webhook.command()
@click.argument("name")
@click.argument("url")
@click.option("--type", multiple=True, help="An event type, such as job.failed or 'site.*'.")
@click.option(
    "--after", default="now", show_default=True, metavar=_POSITION,
    help="The position to start from. 0 sends the whole log.",
)  # fmt: skip
@click.option("--with-private", is_flag=True, help="Send jobs' environments, scripts and results.")
@click.option("--timeout", default="10s", show_default=True, help="Time for an answer.")
def add(
    name: str,
    url: str,
    type: tuple[str, ...],
    after: str,
    with_private: bool,
    timeout: str,
    as_json: bool,
) -> None:
    """Send events to URL, and print the secret that signs them. It is shown only this once.

    With - for URL, it is read from standard input, and stays out of the shell's history.
    """
    if url == "-":
        url = sys.stdin.buffer.readline().decode("utf-8-sig", "replace").strip()
    made = open_ledger().add_webhook(
        name, url, type=type, after=_after(after), with_private=with_private, timeout=timeout
    )
    _print_secret(made, as_json)
    terminal.warn(f"A running `jobledger serve` sends {name} the events after {made.position}.")
    if not re.match(r"https:|http://(\*+@)?(localhost|127[.\d]+|\[::1])([:/?]|$)", made.url, re.I):
        terminal.warn("Its URL is not https, so they cross the network in the clear.")


@webhook.command("list")
@data.csv_option
def list_webhooks(as_json: bool, as_csv: bool) -> None:
    """List webhooks, with how far each is behind the log, and its last error."""
    hooks = open_ledger().webhooks()
    if data.print_rows(hooks, WebhookInfo.__struct_fields__, as_json, as_csv):
        return
    terminal.table(
        ("name", "state", "position", "lag", "url", "last error"),
        [(h.name, h.state, h.position, h.lag, h.url, _error(h)) for h in hooks],
    )
    if any(hook.state == "unserved" for hook in hooks):
        terminal.warn("No server delivers an unserved webhook: is `jobledger serve` running?")
    if any(hook.state == "void" for hook in hooks):
        terminal.warn("An export holds no webhook's URL or secret: add each void one again.")


def _error(hook: WebhookInfo) -> str | None:
    if hook.failures or not hook.last_error:
        return hook.last_error
    return f"(past) {hook.last_error}"


@webhook.command()
@click.argument("name")
def show(name: str, as_json: bool) -> None:
    """Show one webhook in full."""
    _show(open_ledger().webhook(name), as_json)


@webhook.command()
@click.argument("name")
def retry(name: str, as_json: bool) -> None:
    """Try a failing webhook again now, without waiting for its backoff."""
    _show(open_ledger().retry_webhook(name), as_json)


@webhook.command()
@click.argument("name")
@click.option("--after", required=True, metavar=_POSITION, help="The position to go on from.")
def reset(name: str, after: str, as_json: bool) -> None:
    """Move a webhook back to send events again, or forwards to skip some."""
    _show(open_ledger().reset_webhook(name, after=_after(after)), as_json)


@webhook.command()
@click.argument("name")
@click.option("--overlap", default="24h", show_default=True, help="How long the old one signs too.")
def rotate(name: str, overlap: str, as_json: bool) -> None:
    """Print a new secret for a webhook. It is shown only this once."""
    _print_secret(open_ledger().rotate_webhook(name, overlap=overlap), as_json)


@webhook.command()
@click.argument("name")
@click.option("--reason", help="Recorded with the removal.")
def remove(name: str, reason: str | None, as_json: bool) -> None:
    """Stop a webhook, and forget its URL and secret."""
    hook = open_ledger().remove_webhook(name, reason=reason)
    if as_json:
        data.print_json(hook)
    else:
        where = "" if hook.position is None else f", at position {hook.position}"
        terminal.say(f"Removed {hook.name}{where}.")


def _print_secret(hook: KeyedWebhook, as_json: bool) -> None:
    if as_json:
        data.print_json(hook)
    else:
        print(hook.secret, flush=True)


def _show(hook: WebhookInfo, as_json: bool) -> None:
    if as_json:
        data.print_json(hook)
        return
    terminal.pairs(
        {
            "name": hook.name,
            "url": hook.url,
            "state": hook.state,
            "types": " ".join(hook.types) or "all",
            "private fields": "sent" if hook.with_private else "hidden",
            "timeout": hook.timeout_seconds and f"{hook.timeout_seconds:g}s",
            "added": f"{terminal.cell(hook.added_at)} by {hook.added_by}",
            "position": hook.position,
            "lag": hook.lag,
            "last delivery": hook.delivered_at,
            "failures": hook.failures or None,
            "next try": hook.retry_at,
            "last error": _error(hook),
            "last error at": hook.last_error_at,
        }
    )
