"""What the routes share."""

from collections.abc import Callable
from typing import Annotated

from fastapi import Depends, Request

from jobledger.adapters.http.server.gate import Caller, Gate, Limits
from jobledger.adapters.http.server.hub import Hub
from jobledger.adapters.http.server.lanes import Lanes
from jobledger.adapters.http.server.transfers import Transfers
from jobledger.engine.engine import Engine


class Station:
    def __init__(self, open_engine: Callable[[], Engine], limits: Limits) -> None:
        self.limits, self.lanes, self.hub = limits, Lanes(open_engine), Hub(open_engine)
        self.gate, self.transfers = Gate(self.lanes, limits), Transfers(self.lanes)


def station(request: Request) -> Station:
    found: Station = request.app.state.station
    return found


async def caller(request: Request) -> Caller:
    return await station(request).gate.admit(request)


#: A route's parameter of this type makes it need a token.
Admitted = Annotated[Caller, Depends(caller)]
