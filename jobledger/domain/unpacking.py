"""How much an archive or a compressed file may hold. A small one must not stand for terabytes."""

#: In a sandbox, which the ledger stores, and in any archive that a worker unpacks.
MOST_SANDBOX_FILES, MOST_MEMBERS = 100_000, 1_000_000
SANDBOX_TOO_MANY = f"a sandbox may hold {MOST_SANDBOX_FILES:,} files: archive them"

#: Models, code and logs shrink far less than this, so it suits those of any size.
MOST_RATIO = 500
#: Up to here any ratio is allowed, since a model's buffers can be all zeros.
SMALL = 4 << 30
#: The same for a history. Each of its lines is parsed, which takes far longer than writing it.
SMALL_HISTORY = 64 << 20


def most_bytes(packed: int, small: int) -> int:
    return max(MOST_RATIO * packed, small)
