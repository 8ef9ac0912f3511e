"""A container's log, in order and without repeats however often its stream breaks."""

import asyncio
from collections import Counter
from contextlib import suppress
from datetime import datetime, timedelta

from httpx2 import Timeout

from jobledger.adapters.executors.kubernetes import kinds
from jobledger.adapters.executors.kubernetes.api import Api, Outage, Rejected, pauses
from jobledger.adapters.executors.kubernetes.picture import Pod

#: Stdout and stderr are stamped apart, so their lines can be a little out of order.
_OVERLAP = timedelta(seconds=2)
#: A connection that dies silently is noticed after this many seconds.
_SILENCE = 60
_LAST_TRIES = 5


async def can_split(api: Api) -> bool:
    """Only a server that keeps stdout and stderr apart minds being asked for a third."""
    try:
        await api.get(api.path(kinds.POD, "jobledger-probe", "log"), stream="Neither")
    except Rejected as rejected:
        return rejected.code in (400, 422)
    return False


async def tail(api: Api, pod: Pod, container: str) -> bytes:
    """The end of a log, if it is to be had at once."""
    query = {"container": container, "tailLines": 200, "limitBytes": 1 << 18}
    path = api.path(kinds.POD, pod.name, "log")
    with suppress(Outage, Rejected):
        async with api.stream("GET", path, params=query, timeout=5) as response:
            return await response.aread()
    return b""


class Log:
    """Copies one stream to a file. A log resumes only from a whole second, so lines come twice."""

    def __init__(self, api: Api, pod: Pod, stream: str | None, path: str) -> None:
        self._api, self._pod, self._path = api, pod, path
        self._query = {"container": pod.container, "timestamps": "true"}
        self._query |= {"stream": stream} if stream else {}
        #: The stamps of the lines written since `_since`, which a new stream would repeat.
        self._recent: Counter[bytes] = Counter()
        self._since: datetime | None = None
        self._second = b""
        #: A last line with no end. Only the container's end shows that it is whole.
        self._unended = b""
        self._is_whole = False
        self.is_connected = asyncio.Event()

    async def follow(self) -> None:
        delays = pauses()
        while not self._pod.is_gone:
            before = self._second
            with suppress(Outage, Rejected):
                await self._read(follow=True)
            delays = delays if before == self._second else pauses()
            await asyncio.sleep(next(delays))

    async def finish(self) -> str | None:
        """Read the rest, once `follow` has been cancelled. Gives a note if some may be missing."""
        trouble: Exception | None = None
        for _, delay in zip(range(_LAST_TRIES), pauses(), strict=False):
            try:
                await self._read(follow=False)
                trouble = None
                break
            except Rejected as rejected:
                # A deleted pod takes its log along, but by then its stream has ended.
                trouble = None if self._is_whole else rejected
                break
            except Outage as outage:
                trouble = outage
                # Only a silent node counts against the tries; this waits out the API's outage.
                with suppress(Rejected):
                    await self._api.get(self._api.path(kinds.POD, self._pod.name))
                await asyncio.sleep(delay)
        with open(self._path, "ab") as file:
            file.write(self._unended.partition(b" ")[2])
        return f"its end may be missing: {trouble}" if trouble else None

    async def _read(self, follow: bool) -> None:
        query = self._query | {"follow": str(follow).lower()}
        if self._since:
            query["sinceTime"] = self._since.isoformat()
        path = self._api.path(kinds.POD, self._pod.name, "log")
        timeout = Timeout(5, read=_SILENCE if follow else 15)
        async with self._api.stream("GET", path, params=query, timeout=timeout) as response:
            self.is_connected.set()
            self._is_whole, repeats, pending = False, self._recent.copy(), bytearray()
            async for chunk in response.aiter_bytes():
                pending += chunk
                if b"\n" in chunk:
                    *lines, rest = bytes(pending).split(b"\n")
                    pending = bytearray(rest)
                    self._write(lines, repeats)
            self._is_whole, self._unended = True, bytes(pending)

    def _write(self, lines: list[bytes], repeats: Counter[bytes]) -> None:
        new = []
        for line in lines:
            stamp, _, text = line.partition(b" ")
            if repeats[stamp]:
                repeats[stamp] -= 1
            elif self._advance(stamp):
                self._recent[stamp] += 1
                new.append(text + b"\n")
            # Any other line is the kubelet's own complaint, which has no stamp.
        if new:
            self._unended = b""
            with open(self._path, "ab") as file:
                file.writelines(new)

    def _advance(self, stamp: bytes) -> bool:
        """False if this is not a time."""
        if stamp[:19] == self._second and stamp:
            return True
        if (at := _time(stamp)) is None:
            return False
        self._second, since = stamp[:19], at - _OVERLAP
        if self._since is None or since > self._since:
            self._since = since
            # Comparing text is enough, as one kubelet writes them all in one zone.
            first = since.isoformat()[:19].encode()
            self._recent = Counter({s: n for s, n in self._recent.items() if s >= first})
        return True


def _time(stamp: bytes) -> datetime | None:
    try:
        at = datetime.fromisoformat(stamp.decode())
    except ValueError:
        return None
    return at.replace(microsecond=0) if at.tzinfo else None
