"""Sizes, times and GPU counts as Slurm writes them."""

import re

from jobledger.domain.errors import BadInput
from jobledger.domain.resources.amounts import Duration, Size
from jobledger.domain.resources.value import parse_count


def parse_memory(text: str) -> Size:
    """A bare number is MiB."""
    found = re.fullmatch(r"([0-9]{1,15})(?:([kmgtp])(?:i?b)?)?", text.lower())
    if not found:
        raise BadInput("this is not a size: write a whole number and K, M, G or T, such as 1536M")
    return Size.parse(found[1] + (found[2] or "m"))


def parse_time_limit(text: str) -> Duration | None:
    """A bare number is minutes. None is no limit."""
    if text.lower() in ("infinite", "unlimited", "-1"):
        return None
    found = re.fullmatch(r"(?:([0-9]{1,4})-)?([0-9]{1,7}(?::[0-9]{1,7}){0,2})", text)
    if not found:
        raise BadInput("this is not a time limit: write MINUTES, H:MM:SS or D-H:MM:SS")
    days, clock = found.groups()
    if days:
        clock = f"{days}:{clock}" + ":0" * (2 - clock.count(":"))
    elif ":" not in clock:
        clock += ":0"
    return Duration.parse(clock) or None


def parse_gpus(text: str) -> int:
    """`2`, `a100:2`, or a list of those."""
    return sum(
        parse_count(item.rpartition(":")[2], "the number of GPUs") for item in text.split(",")
    )


def parse_gres(text: str) -> int:
    """The GPUs in a list such as `gpu:a100:2,lscratch:10`. `gpu` and `gpu:a100` are one."""
    gpus = 0
    for item in text.split(","):
        name, *rest = re.sub(r"^gres[:/]", "", item).split(":")
        if name == "gpu":
            # The name of a type may start with a digit, as 1080ti does.
            only_type = len(rest) == 1 and re.fullmatch(r"(?>\w*?[A-Za-z])[\w.-]*", rest[0])
            gpus += 1 if only_type or not rest else parse_gpus(rest[-1])
        elif name.lower().startswith("gpu") and not re.fullmatch(r"gpu\w+", name):
            raise BadInput("this is not a request for GPUs: write gpu:COUNT or gpu:TYPE:COUNT")
    return gpus
