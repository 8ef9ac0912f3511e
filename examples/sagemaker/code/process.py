"""Splits scikit-learn's wine data. The label is the first column."""

import numpy as np
from sklearn.datasets import load_wine
from sklearn.model_selection import train_test_split

features, labels = load_wine(return_X_y=True)
train, test = train_test_split(np.column_stack([labels, features]), random_state=0)
for name, rows in (("train", train), ("test", test), ("batch", test[:, 1:])):
    np.savetxt(f"/opt/ml/processing/{name}/{name}.csv", rows, "%g", ",")
