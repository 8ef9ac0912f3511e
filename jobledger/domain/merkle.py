"""The log as an RFC 6962 Merkle tree. Checkpoints are kept for years, so this never changes."""

from collections.abc import Iterable, Sequence
from hashlib import sha256
from struct import Struct

#: An event as it is stored: position, stream, version, type and state.
Stored = tuple[int, str, int, str, bytes]

#: A power of two, so that the root over blocks' roots is the root over their leaves.
BLOCK = 256
#: How many bytes of each leaf's hash are stored.
MARK = 4

# The first byte is the zero that RFC 6962 puts before a leaf.
_fixed_part = Struct(">xqi32s").pack


def leaves(events: Iterable[Stored]) -> list[bytes]:
    """A leaf holds the state's digest, so that a state can be erased and the proof kept."""
    return [
        sha256(
            _fixed_part(position, version, sha256(state).digest()) + f"{stream}\0{type}".encode()
        ).digest()
        for position, stream, version, type, state in events
    ]


def root(hashes: Sequence[bytes]) -> bytes:
    while len(hashes) > 1:
        pairs = iter(hashes)
        odd = hashes[len(hashes) & ~1 :]
        hashes = [sha256(b"\1" + a + b).digest() for a, b in zip(pairs, pairs, strict=False)]
        hashes += odd
    return hashes[0] if hashes else sha256().digest()
