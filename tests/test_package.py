import re
import subprocess
import sys
from collections import Counter
from importlib import resources
from pathlib import Path
from typing import get_args

import pytest

import widemargin as wm
from widemargin.cli.choices import ModelName
from widemargin.selection.candidates.registry import CANDIDATES

PUBLIC = {
    *("SVC", "NuSVC", "SVR", "NuSVR", "OneClassSVM", "NotSeparableError"),
    *("TunedSVC", "TunedSVR", "NystroemSVC", "NystroemSVR"),
    *("KernelRidge", "KernelRidgeClassifier"),
    *("LinearRegression", "Ridge", "LogisticRegression", "LinearSVC", "LinearSVR"),
    *("Lasso", "ElasticNet", "RidgeClassifier"),
    *("LassoCV", "ElasticNetCV", "RidgeCV", "LogisticRegressionCV"),
    *("Model", "TableClassifier", "TableRegressor", "fit", "outliers", "forecast"),
    *("save", "load", "export", "compress", "explain", "summarize", "report", "plot"),
}


def test_the_public_names():
    assert set(wm.__all__) == PUBLIC
    assert set(dir(wm)) == PUBLIC | {"__version__"}
    assert {getattr(wm, name).__name__.removeprefix("widemargin.") for name in PUBLIC} == PUBLIC


def test_an_unknown_name_is_an_attribute_error():
    with pytest.raises(AttributeError, match="no attribute 'SVM'"):
        _ = wm.SVM


def test_importing_the_package_loads_no_numpy():
    code = "import sys, widemargin; print('numpy' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "False"


def test_the_package_declares_its_types():
    assert resources.files(wm).joinpath("py.typed").is_file()


def test_no_two_classes_share_a_name():
    sources = Path(wm.__file__).parent.rglob("*.py")
    names = [
        n
        for path in sources
        for n in re.findall(r"^class (\w+)", path.read_text("utf-8"), re.MULTILINE)
    ]
    assert [name for name, count in Counter(names).items() if count > 1] == []


def test_the_command_line_offers_every_candidate():
    assert set(get_args(ModelName)) == {"auto", *CANDIDATES}
