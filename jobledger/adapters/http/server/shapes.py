"""What a route takes and gives. FastAPI cannot tell, as the routes read and write msgspec."""

from typing import Any, NamedTuple

JSON, BYTES = "application/json", "application/octet-stream"
KEY = "x-shape"


class Shape(NamedTuple):
    """`body` and `answer` are types. With a media type other than JSON, they are `bytes`."""

    #: The port's operation whose roles the route has.
    needs: str | None = None
    body: Any = None
    answer: Any = None
    #: Structs, with a field for each parameter.
    path: Any = None
    query: Any = None
    headers: Any = None
    body_type: str = JSON
    answer_type: str = JSON

    def extra(self) -> dict[str, int]:
        """For a route's `openapi_extra`, which can hold only JSON."""
        SHAPES.append(self)
        return {KEY: len(SHAPES) - 1}


SHAPES: list[Shape] = []
