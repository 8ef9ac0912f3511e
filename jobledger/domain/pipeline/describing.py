"""A finished step's properties, in the shape of SageMaker's Describe responses."""

import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from datetime import UTC, datetime
from math import isfinite
from typing import Any

from msgspec import json

from jobledger.domain.job.work import Work
from jobledger.domain.pipeline import request_shapes as shapes
from jobledger.domain.pipeline import requests
from jobledger.domain.quantities import SECOND


def metrics(definitions: list[shapes.Metric], lines: Iterable[str]) -> dict[str, list[float]]:
    """Every finite number that each metric's pattern finds in a log, in order."""
    patterns = [(each.name, re.compile(each.regex)) for each in definitions]
    found: dict[str, list[float]] = {}
    for line in lines:
        for name, pattern in patterns:
            if match := pattern.search(line):
                with suppress(TypeError, ValueError):
                    if isfinite(value := float(match[min(pattern.groups, 1)])):
                        found.setdefault(name, []).append(value)
    return found


def describe(
    work: Work, started_at: int, ended_at: int, final: Mapping[str, float]
) -> dict[str, Any]:
    """A response repeats its request, and adds the job's name, its times and what it made."""
    kind, request = work.type, requests.read(work).request
    start, end = (
        datetime.fromtimestamp(at / SECOND, UTC).isoformat() for at in (started_at, ended_at)
    )
    found: dict[str, Any] = json.decode(work.request) | {
        f"{kind}JobName": work.name,
        f"{kind}JobArn": f"jobledger:{kind.lower()}-job/{work.name}",
        f"{kind}JobStatus": "Completed",
        "CreationTime": start,
        f"{kind}StartTime": start,
        f"{kind}EndTime": end,
    }
    if isinstance(request, shapes.Training):
        found |= {
            "SecondaryStatus": "Completed",
            "ModelArtifacts": {"S3ModelArtifacts": requests.artifacts(request, work.name)},
            "TrainingTimeInSeconds": max(1, round((ended_at - started_at) / SECOND)),
            "FinalMetricDataList": [
                {"MetricName": name, "Value": value, "Timestamp": end}
                for name, value in final.items()
            ],
        }
    return found
