"""The functions that SageMaker's scikit-learn image calls for a Transform."""

import joblib
import numpy as np


def model_fn(directory):
    return joblib.load(f"{directory}/model.joblib")


def input_fn(body, content_type):
    return np.loadtxt(body.splitlines(), delimiter=",", ndmin=2)


def predict_fn(rows, forest):
    return forest.predict(rows)


def output_fn(labels, accept):
    return "".join(f"{label}\n" for label in labels)
