"""Signed checkpoints: making them, reading them, and deciding whose signature to believe."""

import os
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from typing import Annotated, NamedTuple

from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey
from msgspec import Meta, Struct, json
from msgspec.structs import asdict, replace

from jobledger.adapters.archive import keys
from jobledger.adapters.client.times import to_datetime
from jobledger.domain.errors import BadInput
from jobledger.engine.proof.messages import Finding, TreeHead, Verdict

Path = str | os.PathLike[str]


class Checkpoint(Struct, frozen=True):
    ledger: str
    size: Annotated[int, Meta(ge=1)]
    root: str
    #: RFC 3339. It stays text, since the signature covers its very characters.
    time: str
    public_key: str
    signature: str

    def to_json(self) -> str:
        return json.encode(self).decode()

    def signed_text(self) -> bytes:
        lines = "jobledger checkpoint 1", self.ledger, self.size, self.root, self.time
        return "".join(f"{line}\n" for line in lines).encode()


class Report(Verdict, frozen=True):
    #: Keys that signed checkpoints, and that nothing but those checkpoints vouches for.
    unconfirmed_keys: tuple[str, ...]


class _Named(NamedTuple):
    name: str
    checkpoint: Checkpoint


def sign(head: TreeHead, now: int, key: Ed25519PrivateKey) -> Checkpoint:
    time = to_datetime(now).isoformat().replace("+00:00", "Z")
    unsigned = Checkpoint(
        head.ledger, head.size, head.root, time, keys.hex_of(key.public_key()), ""
    )
    return replace(unsigned, signature=key.sign(unsigned.signed_text()).hex())


def verify_against(
    check: Callable[[Sequence[TreeHead]], Verdict],
    checkpoints: Iterable[Checkpoint | Path],
    public_keys: Iterable[Path],
    home: str,
) -> Report:
    """Run a check with those of the checkpoints, or files of them, whose signatures hold."""
    named = [each for given in checkpoints for each in _read(given)]
    required = {keys.public_key(os.fspath(each)) for each in public_keys}
    if required and not named:
        raise BadInput("a public key checks checkpoints, and none is given: add --checkpoint")
    heads, rejected, signers = [], [], set()
    for name, each in named:
        if not _is_signed(each):
            rejected.append(f"{name} does not match its signature")
        elif required and each.public_key not in required:
            rejected.append(f"{name} is signed by another key, {each.public_key}")
        else:
            heads.append(TreeHead(each.ledger, each.size, each.root))
            signers.add(each.public_key)
    unconfirmed = signers - required
    if unconfirmed:
        unconfirmed -= {keys.own_public_key(home)}
    verdict = check(heads)
    findings = (*verdict.findings, *(Finding("checkpoint", said) for said in rejected))
    verdict = replace(verdict, ok=not findings, findings=findings)
    return Report(**asdict(verdict), unconfirmed_keys=tuple(sorted(unconfirmed)))


def _read(given: Checkpoint | Path) -> list[_Named]:
    if isinstance(given, Checkpoint):
        return [_Named(f"the checkpoint of {given.time}", given)]
    text = keys.read(os.fspath(given))
    try:
        found = json.Decoder(Checkpoint).decode_lines(text)
    except (ValueError, RecursionError) as error:
        raise BadInput(f"{given} is not what `jobledger checkpoint` printed: {error}") from None
    if not found:
        raise BadInput(f"{given} is empty: it holds no checkpoint")
    return [_Named(f"the checkpoint of {each.time} in {given}", each) for each in found]


def _is_signed(checkpoint: Checkpoint) -> bool:
    with suppress(InvalidSignature, ValueError):
        key = Ed25519PublicKey.from_public_bytes(bytes.fromhex(checkpoint.public_key))
        key.verify(bytes.fromhex(checkpoint.signature), checkpoint.signed_text())
        return True
    return False
