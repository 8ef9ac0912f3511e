"""The Ed25519 key that signs checkpoints. It is never in the database."""

import os
import re
from contextlib import suppress

from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives import serialization as pem
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey

from jobledger.adapters.archive.new_file import new_file
from jobledger.domain.errors import BadInput

_NAME = "checkpoint.key"
_LARGEST = 64 << 20


def signing_key(home: str, path: str | None) -> Ed25519PrivateKey:
    """Only the home's key is made on first use, so that a mistyped path is an error."""
    if path is None:
        path = os.path.join(home, _NAME)
        os.makedirs(home, 0o700, exist_ok=True)
        with suppress(FileExistsError), new_file(path) as file:
            key = Ed25519PrivateKey.generate()
            file.write(
                key.private_bytes(pem.Encoding.PEM, pem.PrivateFormat.PKCS8, pem.NoEncryption())
            )
    text = read(path)
    with suppress(ValueError, TypeError, UnsupportedAlgorithm):
        if isinstance(found := pem.load_pem_private_key(text, None), Ed25519PrivateKey):
            return found
    raise BadInput(
        f"{path} is not a readable Ed25519 private key in PEM with no password: make one with "
        "`openssl genpkey -algorithm ed25519`"
    )


def own_public_key(home: str) -> str | None:
    path = os.path.join(home, _NAME)
    return hex_of(signing_key(home, path).public_key()) if os.path.exists(path) else None


def public_key(given: str) -> str:
    """From its 64 hex digits, or a file that holds them or PEM."""
    digits = re.compile(rb"[0-9a-fA-F]{64}")
    text = os.fsencode(given)
    if digits.fullmatch(text) or digits.fullmatch(text := read(given).strip()):
        return text.decode().lower()
    with suppress(ValueError, UnsupportedAlgorithm):
        if isinstance(found := pem.load_pem_public_key(text), Ed25519PublicKey):
            return hex_of(found)
    raise BadInput(f"{given} is not an Ed25519 public key: give 64 hex digits, or a PEM file")


def hex_of(key: Ed25519PublicKey) -> str:
    return key.public_bytes_raw().hex()


def read(path: str) -> bytes:
    try:
        with open(path, "rb") as file:
            data = file.read(_LARGEST + 1)
    except OSError as error:
        raise BadInput(f"cannot read {path}: {error.strerror}") from None
    if len(data) > _LARGEST:
        raise BadInput(f"{path}: a file of keys or checkpoints may be {_LARGEST >> 20} MiB at most")
    try:
        return data.decode("utf-8-sig").encode()
    except UnicodeDecodeError:
        raise BadInput(f"{path} is not UTF-8 text: save it as UTF-8") from None
