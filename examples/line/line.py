"""The steps of pipeline.yaml: draw noisy points on a line, and find the line again."""

import json
import random
import statistics
import sys
from pathlib import Path


def sample(noise):
    draw = random.Random(0)
    print(json.dumps([(x, 2 * x + 1 + draw.gauss(0, float(noise))) for x in range(100)]))


def fit():
    points = json.loads(Path("points.json").read_text())
    slope, intercept = statistics.linear_regression(*zip(*points, strict=True))
    error = statistics.fmean(abs(slope * x + intercept - y) for x, y in points)
    Path("model.json").write_text(json.dumps({"slope": slope, "intercept": intercept}))
    Path("report.json").write_text(json.dumps({"error": round(error, 3)}))


if __name__ == "__main__":
    {"sample": sample, "fit": fit}[sys.argv[1]](*sys.argv[2:])
