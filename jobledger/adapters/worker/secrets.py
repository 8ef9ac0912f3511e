"""A spec names its secrets, and the worker finds their values. They never reach the ledger."""

import os

from jobledger.domain.errors import Refused


def resolve(home: str, name: str) -> str:
    variable = f"JOBLEDGER_SECRET_{name}"
    if variable in os.environ:
        try:
            return os.fsencode(os.environ[variable]).decode()
        except UnicodeDecodeError:
            raise Refused(f"the worker's {variable} is not UTF-8: encode it as base64") from None
    path = os.path.join(home, "secrets", os.path.basename(name))
    try:
        with open(path, encoding="utf-8-sig") as file:
            return file.read().rstrip("\n")
    except UnicodeDecodeError:
        raise Refused(f"the worker's {path} is not UTF-8: save it so, or as base64") from None
    except (OSError, ValueError):
        raise Refused(
            f"the worker has no secret {name}: set {variable} for it, or write it in {path}"
        ) from None
