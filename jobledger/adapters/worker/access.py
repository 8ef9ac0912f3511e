"""How a pilot is told the way to the ledger: as variables, which it reads from its stdin."""

import os
from collections.abc import Callable

from msgspec import DecodeError, json

from jobledger.domain.errors import BadInput, Refused
from jobledger.domain.ledger import is_ledger_credential
from jobledger.domain.site.pilots import Pilots
from jobledger.engine.port import Port

#: JOBLEDGER_URL and JOBLEDGER_TOKEN, or JOBLEDGER_DB with libpq's variables.
Access = dict[str, str]


def for_pilots(kept: Pilots, own: Callable[[], Access], port: Port) -> Access:
    """The worker's own way in, unless the site names another. No token goes but a site's."""
    url = kept.url or (own()["JOBLEDGER_URL"] if port.is_remote else None)
    if url is None and kept.token_file is None:
        return own()
    if url is None:
        raise Refused("pilot_token_file needs the server's address in the option pilot_url")
    if kept.token_file is not None:
        return {"JOBLEDGER_URL": url, "JOBLEDGER_TOKEN": _token(kept.token_file)}
    if not port.is_remote or port.access.identity().role != "worker":
        raise Refused(
            "pilots need a site's token: make one with `jobledger token create NAME --role worker "
            "--site SITE`, put it in a file, and name that in the option pilot_token_file"
        )
    return own() | {"JOBLEDGER_URL": url}


def adopt(text: bytes) -> None:
    """In place of whatever the node's own variables say. `ps` and /proc do not show these."""
    try:
        access = json.decode(text, type=Access)
    except DecodeError:
        access = {}
    if not access or not all(is_ledger_credential(k) and "\0" not in v for k, v in access.items()):
        raise BadInput('--read-access wants JSON such as {"JOBLEDGER_DB": "..."} on its stdin')
    for name in ("JOBLEDGER_URL", "JOBLEDGER_TOKEN", "JOBLEDGER_DB"):
        os.environ.pop(name, None)
    os.environ.update(access)


def _token(path: str) -> str:
    try:
        with open(os.path.expanduser(path), encoding="utf-8-sig") as file:
            words = file.read(4096).split()
    except OSError as error:
        raise Refused(f"pilot_token_file: {path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise Refused(f"pilot_token_file: {path} is not UTF-8 text: save it as UTF-8") from None
    if len(words) != 1:
        raise Refused(f"pilot_token_file: {path} must hold the token, and nothing else")
    return words[0]
