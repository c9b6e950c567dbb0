import subprocess
import sys
from importlib import resources

import pytest

import widemargin as wm

PUBLIC = {
    *("SVC", "NuSVC", "SVR", "NuSVR", "OneClassSVM", "NotSeparableError"),
    *("TunedSVC", "TunedSVR", "NystroemSVC", "NystroemSVR"),
    *("LinearRegression", "Ridge", "LogisticRegression", "LinearSVC", "LinearSVR"),
    *("Model", "fit", "outliers", "forecast"),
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
