"""Fits a forest, and packs the script that serves it beside it."""

import shutil
from pathlib import Path

import joblib
import numpy as np
from sklearn.ensemble import RandomForestClassifier

rows = np.loadtxt("/opt/ml/input/data/train/train.csv", delimiter=",")
forest = RandomForestClassifier(20, random_state=0).fit(rows[:, 1:], rows[:, 0].astype(int))
joblib.dump(forest, "/opt/ml/model/model.joblib")
Path("/opt/ml/model/code").mkdir()
shutil.copy(Path(__file__).with_name("serve.py"), "/opt/ml/model/code")
