"""An alpha path, a regression table and predictions, on a GPU if CuPy finds one.

The data is from Efron, Hastie, Johnstone and Tibshirani (2004), as bundled with scikit-learn.
Its columns are age, sex, body mass index, blood pressure and six measurements of blood serum.
"""

from importlib import import_module
from importlib.util import find_spec

import numpy as np
from sklearn.datasets import load_diabetes

import ridge_xp as rx

on_gpu = find_spec("cupy") is not None and import_module("cupy").is_available()
backend = "cupy" if on_gpu else None
place = "GPU, with CuPy, which hands its results back to NumPy" if on_gpu else "CPU, with NumPy"
print(f"Running on the {place}.\n")

data = load_diabetes(scaled=False)
X, y = np.rec.fromarrays(data.data.T, names=data.feature_names), data.target
train, new = slice(-5), slice(-5, None)

path = rx.path(X[train], y[train], np.logspace(-1, 4, 6), standardize=True, backend=backend)
print(path.summary(), end="\n\n")

selection = rx.select(X[train], y[train], standardize=True, backend=backend)
print(selection, end="\n\n")
print(selection.best.summary(), end="\n\n")

print("Five patients that the fit has not seen:")
predictions, bounds = selection.best.predict(X[new]), selection.best.predict_interval(X[new])
for row in np.column_stack([predictions, bounds, y[new]]):
    print("  predicted {:3.0f}, 95% interval {:4.0f} to {:3.0f}, actual {:3.0f}".format(*row))
