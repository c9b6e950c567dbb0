"""The GPU's code, on a device of array-api-strict: any stray transfer raises there.

With WIDEMARGIN_TEST_DEVICE=cuda, as `make gpu` sets it, the same tests run on a real GPU.
"""

import importlib.util
import os

import array_api_strict as xp
import numpy as np
import oracles
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose
from samples import NAMES, make, rows_and_targets, scores

import widemargin as wm
from widemargin.backends import gram, low_rank
from widemargin.backends.cuda import devices
from widemargin.backends.cuda import kernel_values as on_device
from widemargin.kernels.kernel import Kernel
from widemargin.kernels.laplacian import Laplacian
from widemargin.kernels.rbf import Rbf


def fetch(values):
    assert values.device == xp.Device("device1")
    return np.asarray(values.to_device(xp.Device("CPU_DEVICE")))


@pytest.fixture
def fetched(monkeypatch):
    """The size of each array that comes back from the GPU, or from the stand-in for one."""
    sizes, plain = [], devices.Device(xp, xp.Device("device1"), fetch)
    if os.environ.get("WIDEMARGIN_TEST_DEVICE") == "cuda":
        plain = devices.open_device("cuda")
    device = plain._replace(fetch=lambda a: sizes.append(a.size) or plain.fetch(a))
    monkeypatch.setattr(devices, "_gpu", lambda: device)
    monkeypatch.setattr(on_device, "_TILE_ENTRIES", 50_000)
    return sizes


def test_the_stand_in_refuses_a_stray_transfer():
    there = xp.zeros(2, device=xp.Device("device1"))
    with pytest.raises(RuntimeError):
        np.asarray(there)
    with pytest.raises(ValueError, match="devices"):
        there + xp.zeros(2)


@pytest.mark.parametrize("kernel", ["rbf", "poly", "linear", "sigmoid", "laplacian"])
@pytest.mark.parametrize("name", NAMES)
def test_exact_svms_reach_the_optimum_with_no_kernel_value_from_the_cpu(
    name, kernel, fetched, monkeypatch
):
    X, y = rows_and_targets(name, 700 if kernel == "rbf" else 150)
    monkeypatch.setattr(gram, "expand", None)
    monkeypatch.setattr(gram, "fill", None)
    model = make(name, kernel=kernel, gamma=0.05, coef0=0.5, device="cuda").fit(X + 1, y)
    assert fetched
    assert model.certificate_.converged
    assert oracles.violation(model, oracles.kernel_of(model, X + 1, X + 1), y) <= model.tol


@pytest.mark.parametrize(
    "change",
    [
        sp.csr_array,
        np.float32,
        lambda X: X + 1e9,
        lambda X: X + 1e6 * (np.arange(len(X)) % 2)[:, None],
    ],
    ids=["sparse", "float32", "offset", "far clusters"],
)
def test_awkward_rows(change, fetched):
    X, y = rows_and_targets("SVC", 200)
    X = change(X)
    model = wm.SVC(gamma=0.5, device="cuda", probability=True).fit(X, y)
    assert oracles.violation(model, oracles.kernel_of(model, X, X), y) <= model.tol
    local = wm.SVC(gamma=0.5, probability=True).fit(X, y)
    assert_allclose(model.predict_proba(X), local.predict_proba(X), atol=0.01)


@pytest.mark.parametrize("cache_size", [200, 1e-6])
@pytest.mark.parametrize("name", ["NystroemSVC", "NystroemSVR"])
def test_low_rank_svms_match_the_cpu(name, cache_size, fetched):
    X, y = rows_and_targets(name, 3000, classes=3)
    options = {"n_components": 25, "tol": 1e-8, "cache_size": cache_size}
    here, there = (make(name, device=d, **options).fit(X, y) for d in ("cpu", "cuda"))
    assert fetched
    assert_allclose(there.certificate_.primal, here.certificate_.primal, 1e-7)
    if cache_size < 1:  # only scores and sums come back
        assert max(fetched) <= len(X)


def test_features_that_are_nearly_dependent(fetched):
    X, y = rows_and_targets("SVR", 500, 1)
    options = {"n_components": 40, "C": 1e6, "tol": 1e-6, "cache_size": 1e-6}
    here, there = (wm.NystroemSVR(device=d, **options).fit(X, y) for d in ("cpu", "cuda"))
    assert low_rank.Landmarks.at(here._kernel, here.support_vectors_).condition > 1e8
    assert_allclose(there.certificate_.primal, here.certificate_.primal, 1e-5)


def test_a_search(fetched):
    X, y = rows_and_targets("SVC", 150)
    grid = {"C": [0.1, 10], "gamma": [0.1, 1]}
    here, there = (wm.TunedSVC(param_grid=grid, device=d).fit(X, y) for d in ("cpu", "cuda"))
    assert len(fetched) == 3  # a matrix for each gamma, and the last fit's
    assert_allclose(scores(there, X), scores(here, X), atol=0.01)


def test_a_model_fitted_there_predicts_anywhere(fetched, monkeypatch, tmp_path):
    X, y = rows_and_targets("SVC")
    wm.save(model := wm.SVC(device="cuda").fit(X, y), tmp_path / "gpu.wm")
    monkeypatch.undo()
    assert_allclose(scores(wm.load(tmp_path / "gpu.wm"), X), scores(model, X))


def test_a_supplied_kernel_is_refused(fetched):
    with pytest.raises(ValueError, match="only the built-in kernels"):
        wm.SVC(kernel="precomputed", device="cuda").fit(np.eye(4), [0, 0, 1, 1])


@pytest.mark.skipif(bool(importlib.util.find_spec("cupy")), reason="there may be a GPU")
@pytest.mark.parametrize("name", [*NAMES, "NystroemSVC", "NystroemSVR", "TunedSVC"])
def test_no_gpu_is_an_error(name):
    with pytest.raises(RuntimeError, match="needs an NVIDIA GPU"):
        make(name, device="cuda").fit(*rows_and_targets(name))


def test_scales_and_codes_give_the_model_that_the_cpu_does(fetched):
    X, y = rows_and_targets("SVR", 150)
    X[:, 1], codes = np.round(X[:, 1]) + 4000, np.arange(4) == 1
    scales = np.array([[0.5, 0.7, 0, 0.2], [0, 0.4, 0, 0]])
    kernel = Kernel((Rbf(scales=scales[0], codes=codes), Laplacian(scales=scales[1], codes=codes)))
    for name in "SVR", "NystroemSVR":
        here, there = (
            make(name, kernel=kernel, tol=1e-8, device=d).fit(X, y) for d in ("cpu", "cuda")
        )
        assert_allclose(there.predict(X), here.predict(X), atol=1e-4)
    assert fetched
