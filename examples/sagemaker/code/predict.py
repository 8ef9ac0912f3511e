"""Answers for a batch of rows, as a Transform would."""

import tarfile

import joblib
import numpy as np

with tarfile.open("/opt/ml/processing/model/model.tar.gz") as archive:
    [member] = (each for each in archive if each.name.endswith("model.joblib"))
    forest = joblib.load(archive.extractfile(member))
rows = np.loadtxt("/opt/ml/processing/batch/batch.csv", delimiter=",")
np.savetxt("/opt/ml/processing/answers/batch.csv.out", forest.predict(rows), "%d")
