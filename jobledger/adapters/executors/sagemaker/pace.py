"""When a kind of call may next be made."""

import logging
import random
import time
from collections.abc import Callable

from jobledger.adapters.executors.sagemaker.aws import Outage
from jobledger.domain.errors import Unreachable

#: Waits double from a tenth of the site's `poll`, up to this many times it.
_LONGEST = 6

logger = logging.getLogger("jobledger.worker")


class Pace:
    """AWS throttles each call apart, so each activity backs off by itself."""

    def __init__(self, what: str, work: Callable[[], None], poll: float, rest: float = 0) -> None:
        self._what, self._work, self._poll, self._rest = what, work, poll, rest
        self.failures, self.due_at = 0, 0.0

    def turn(self) -> None:
        if time.monotonic() < self.due_at:
            return
        try:
            self._work()
        except (Outage, Unreachable) as outage:
            if not self.failures:
                logger.warning("cannot %s: %s; trying again", self._what, outage)
            wait = self._poll * min(2 ** min(self.failures, 10) / 10, _LONGEST)
            self.failures += 1
            self.due_at = time.monotonic() + wait * random.uniform(1, 1.5)
        else:
            self.failures, self.due_at = 0, time.monotonic() + self._rest
