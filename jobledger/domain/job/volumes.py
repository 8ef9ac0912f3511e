"""How the storage that containers mount is named."""

import re
from collections.abc import Iterator

from jobledger.domain.job.spec import Volume, VolumeKind

VAULT_PREFIX = "vault:"

_NAME = r"[a-z0-9](?:[a-z0-9.-]{0,251}[a-z0-9])?"
_SOURCES: dict[VolumeKind, tuple[str, str]] = {
    "nfs": (r"[^/\s]+:/.*", "SERVER:/PATH"),
    "azure": (r"[a-z0-9]+/[a-z0-9-]+", "ACCOUNT/SHARE, in lower case"),
    "pvc": (_NAME, "the claim's name, in lower case"),
}


def problems(volume: Volume) -> Iterator[str]:
    pattern, form = _SOURCES[volume.kind]
    if not re.fullmatch(pattern, volume.source):
        yield f"write the {volume.kind} volume {volume.source!r} as {form}"
    if not volume.mount.startswith("/"):
        yield f"the mount {volume.mount!r} must be an absolute path"
    if volume.kind != "azure":
        if volume.secret is not None:
            yield "only an azure volume takes a secret"
    elif not re.fullmatch(rf"{_NAME}|{VAULT_PREFIX}[\w-]+/[\w-]+", volume.secret or "", re.ASCII):
        # Whatever was given may be the key itself, so it is not repeated.
        yield (
            "an azure volume's secret says where the account's key is, and is never the key: "
            f"a Kubernetes Secret's name, or {VAULT_PREFIX}VAULT/SECRET"
        )
