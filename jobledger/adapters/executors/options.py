"""Reading a site's options, whichever executor they are for."""

import re
from collections.abc import Callable, Collection, Mapping
from difflib import get_close_matches

from jobledger.domain.errors import BadInput

Parser = Callable[[str], object]


def parse(
    given: str, text: str, known: Collection[str], parsers: Mapping[str, Parser], kind: str
) -> tuple[str, object]:
    """An option's plain name, and its value. Raises `BadInput`, naming the option."""
    name = given.lower().replace("-", "_")
    try:
        if name not in known:
            near = get_close_matches(name, known, 1)
            remedy = f"did you mean {near[0]}?" if near else f"use {', '.join(sorted(known))}"
            raise BadInput(f"{kind} sites have no such option; {remedy}")
        return name, parsers.get(name, str)(text)
    except BadInput as error:
        raise BadInput(f"the site's option {given}: {error}") from None


def matching(pattern: str, remedy: str) -> Callable[[str], str]:
    def check(text: str) -> str:
        if not re.fullmatch(pattern, text):
            raise BadInput(f"{remedy}, not {text!r}")
        return text

    return check
