"""The most memory that a function held.

`getrusage` cannot tell: its figure starts at the worker's own peak, and never comes down.
"""

import os


class Peak:
    def __init__(self) -> None:
        self._status = os.open("/proc/self/status", os.O_RDONLY)
        self._stale = 0
        self.take(0)

    def take(self, baseline: int) -> int | None:
        """The bytes above `baseline` since the last call, or None if an older peak hides them."""
        status = os.pread(self._status, 1 << 16, 0)
        peak = int(status.partition(b"VmHWM:")[2].split(None, 1)[0]) * 1024
        is_new = peak > self._stale
        try:
            with open("/proc/self/clear_refs", "wb", buffering=0) as control:
                control.write(b"5")  # This resets the high-water mark.
        except OSError:
            self._stale = peak
        return max(peak - baseline, 0) if is_new else None
