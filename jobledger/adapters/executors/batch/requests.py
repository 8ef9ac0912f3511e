"""Turning attempts into a scheduler's requests, with the elements of an array as few arrays."""

import shlex
from collections.abc import Iterator, Sequence
from functools import cache
from importlib.resources import files
from typing import NamedTuple

from msgspec.structs import replace

from jobledger.adapters.executors import tokens
from jobledger.adapters.executors.batch.attempt import Attempt
from jobledger.adapters.executors.batch.cluster import Cluster
from jobledger.adapters.executors.batch.scheduler import Request
from jobledger.domain.job.ids import split_id


class Submission(NamedTuple):
    request: Request
    #: By their index in the scheduler's array. A lone job's is None.
    members: dict[int | None, Attempt]


def submissions(
    cluster: Cluster, alike: Sequence[Attempt], script: str, most: int
) -> list[Submission]:
    """`alike` have one spec. Elements keep their own indices where the scheduler allows them."""
    limit = cluster.settings.array_size
    if limit is None:
        limit = cluster.scheduler.largest_array() if len(alike) > 1 else 0
    by_element = {split_id(each.order.job)[1]: each for each in alike}
    made = []
    for run in runs(sorted(by_element), min(limit, most)):
        attempts = [by_element[element] for element in run]
        name, array = attempts[0].token, None
        members: dict[int | None, Attempt] = {None: attempts[0]}
        if len(run) > 1:
            array = run if run[-1] < limit else range(len(run))
            name += f"-{tokens.digest(f'{run}{array}')[:6]}"
            members = dict(zip(array, attempts, strict=True))
        made.append(Submission(_request(cluster, attempts[0], name, array, script), members))
    return made


def runs(numbers: Sequence[int], longest: int) -> Iterator[range]:
    """Ascending numbers as ranges with a step, since PBS knows no other kind of array."""
    start = 0
    while start < len(numbers):
        end = start + 1
        step = numbers[end] - numbers[start] if end < len(numbers) else 1
        while end < min(len(numbers), start + longest) and numbers[end] - numbers[end - 1] == step:
            end += 1
        yield range(numbers[start], numbers[end - 1] + 1, step)
        start = end


def job_script(cluster: Cluster, submission: Submission) -> str:
    scheduler, members = cluster.scheduler, submission.members
    table = " ".join(f"[{index or 0}]={attempt.token}" for index, attempt in members.items())
    index = 0 if None in members else scheduler.own_index
    return (
        f"#!/bin/bash\njl_root={shlex.quote(cluster.spool.root)}\njl_tokens=({table})\n"
        f'jl_index="{index}"\njl_token=${{jl_tokens[jl_index]:?}}\njl_id="{scheduler.own_id}"\n'
        f"jl_hosts() {{ {scheduler.own_hosts}; }}\n{_body()}"
    )


@cache
def _body() -> str:
    return files(__package__).joinpath("job.sh").read_text()


def _request(
    cluster: Cluster, first: Attempt, name: str, array: range | None, script: str
) -> Request:
    spec, settings = first.order.spec, cluster.settings
    origin = (
        spec.origin if spec.origin and spec.origin.format == cluster.scheduler.dialect else None
    )
    kept = (*filter(None, [settings.directives]), *(origin.kept if origin else ()))
    return Request(
        name, cluster.spool.log(name), spec.cpus, spec.memory, spec.gpus, spec.walltime,
        spec.queue or settings.queue, spec.account or settings.account, spec.project, array,
        spec.script and replace(spec.script, text=script), kept,
        (origin and spec.resources) or {}, not spec.never_twice,
    )  # fmt: skip
