"""A pytest plugin that puts our estimators in the place of scikit-learn's, for its own tests.

Run them with: PYTHONPATH=tests pytest -p swapping --pyargs sklearn.svm.tests.test_svm
"""

import pytest
import sklearn.svm

import widemargin as wm

SWAPPED = ["SVC", "NuSVC", "SVR", "NuSVR", "OneClassSVM"]

# Tests that must fail, and why. Each difference is a row of docs/differences.md.
EXCUSED = {}


def pytest_configure():
    for name in SWAPPED:
        setattr(sklearn.svm, name, getattr(wm, name))


def pytest_collection_modifyitems(items):
    for item in items:
        if reason := EXCUSED.get(item.name) or EXCUSED.get(item.originalname):
            item.add_marker(pytest.mark.xfail(reason=reason))
