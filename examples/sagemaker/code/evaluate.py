"""Writes the property file that the condition reads."""

import json
import tarfile
from pathlib import Path

import joblib
import numpy as np

with tarfile.open("/opt/ml/processing/model/model.tar.gz") as archive:
    [member] = (each for each in archive if each.name.endswith("model.joblib"))
    forest = joblib.load(archive.extractfile(member))
rows = np.loadtxt("/opt/ml/processing/test/test.csv", delimiter=",")
report = {"accuracy": forest.score(rows[:, 1:], rows[:, 0])}
Path("/opt/ml/processing/report/report.json").write_text(json.dumps(report))
