import io
import warnings

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from matplotlib.collections import PathCollection
from matplotlib.contour import ContourSet
from matplotlib.figure import Figure
from sklearn import metrics
from sklearn.datasets import load_iris, make_moons
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import widemargin as wm

X, Y = make_moons(80, noise=0.25, random_state=0)
IRIS = load_iris(as_frame=True)
LINE = np.linspace(0, 6, 60)[:, None]
WAVE = np.sin(LINE[:, 0]) + np.random.default_rng(0).normal(0, 0.2, 60)
BROKEN = r"$\frac{$"  # Matplotlib raises if it reads this as mathematics


@pytest.fixture
def ax():
    return Figure().add_subplot()


def contours(ax, level):
    sets = [c for c in ax.collections if isinstance(c, ContourSet) and not c.filled]
    return np.vstack([p.vertices for c in sets if c.levels[0] == level for p in c.get_paths()])


def scatters(ax):
    return [np.asarray(c.get_offsets()) for c in ax.collections if isinstance(c, PathCollection)]


def in_order(points):
    return points[np.lexsort(points.T)]


def legend(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


@pytest.mark.parametrize("container", [np.asarray, sp.csr_matrix])
def test_the_boundary_the_gutter_and_the_rings_are_where_the_model_has_them(ax, container):
    model = wm.SVC(C=10).fit(container(X), Y)
    assert wm.plot.boundary(model, container(X), Y, ax) is ax
    np.testing.assert_allclose(model.decision_function(contours(ax, 0)), 0, atol=0.01)
    gutter = model.decision_function(contours(ax, 1))
    np.testing.assert_allclose(np.abs(gutter), 1, atol=0.01)
    assert gutter.min() < 0 < gutter.max()
    np.testing.assert_array_equal(in_order(scatters(ax)[-1]), in_order(X[model.support_]))


def test_a_pipeline_is_drawn_in_the_callers_units(ax):
    model = make_pipeline(StandardScaler(), wm.SVC()).fit(100 * X, Y)
    wm.plot.boundary(model, 100 * X, Y, ax)
    np.testing.assert_allclose(model.decision_function(contours(ax, 0)), 0, atol=0.01)
    assert len(scatters(ax)[-1]) == len(model[-1].support_)


def test_a_table_model_is_drawn_in_its_own_columns_with_the_others_typical(ax):
    table = pd.DataFrame({"a": X[:, 0] * 50, "b": X[:, 1] + 7, "c": X[::-1, 0], "y": Y})
    model = wm.fit(table, parameters={"C": 5, "gamma": "scale"})
    wm.plot.boundary(model, table, ax=ax, columns=["b", "a"])
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("b", "a")
    assert "1 other column held" in ax.get_title()
    on_it = pd.DataFrame(contours(ax, 0), columns=["b", "a"]).assign(c=table.c.median())
    np.testing.assert_allclose(wm.explain(model, on_it[::20]).outputs, 0, atol=0.01)


@pytest.mark.parametrize("model", [wm.SVC(), wm.LinearSVC(), wm.LogisticRegression()], ids=repr)
def test_more_columns_are_projected_and_labelled_so(ax, model):
    wm.plot.boundary(model.fit(IRIS.data, IRIS.target), IRIS.data, IRIS.target, ax)
    assert ax.get_xlabel() == "Principal component 1 (92% of the variance)"
    assert "projection" in ax.get_title()
    assert ("gutter" in legend(ax)) == isinstance(model, wm.SVC)


def test_a_one_class_boundary(ax):
    model = wm.OneClassSVM(nu=0.2).fit(X)
    wm.plot.boundary(model, X, ax=ax)
    assert len(scatters(ax)[0]) == (model.predict(X) == -1).sum()


@pytest.mark.parametrize("model", [wm.SVR(epsilon=0.2), wm.NuSVR(nu=0.3)], ids=repr)
def test_the_rows_outside_the_tube_are_the_support_vectors(ax, model):
    rows = np.column_stack([np.cos(37 * LINE), LINE])
    wm.plot.regression(model.fit(rows, WAVE), rows, WAVE, ax)
    assert ax.get_xlabel() == "x1"
    points, rings = scatters(ax)
    away = np.abs(points[:, 1] - np.interp(points[:, 0], *ax.lines[0].get_data()))
    epsilon = float(legend(ax)[2].partition("±")[2])
    assert len(rings) == len(model.support_)
    assert away[model.support_].min() > epsilon - 0.005
    assert np.delete(away, model.support_).max() < epsilon + 0.005


def test_the_tube_of_a_libsvm_model_is_found_from_its_rows(ax, tmp_path):
    rows = LINE.round(3)
    wm.export(wm.SVR(epsilon=0.3, tol=1e-6).fit(rows, WAVE), tmp_path / "m", format="libsvm")
    wm.plot.regression(wm.load(tmp_path / "m"), rows, WAVE, ax)
    assert "tube, ±0.3" in legend(ax)


def test_landmarks_are_not_called_support_vectors(ax):
    model = wm.NystroemSVC(n_components=7).fit(X, Y)
    wm.plot.boundary(model, X, Y, ax)
    np.testing.assert_allclose(in_order(scatters(ax)[-1]), in_order(model.support_vectors_))
    assert "support vectors" not in legend(ax)


def test_the_importance_of_a_model_shows_its_room_for_chance(ax):
    model = wm.SVR().fit(LINE, WAVE)
    sizes = abs(wm.explain(model, model.support_vectors_).values)
    [[(low, _), (high, _)]] = wm.plot.importance(model, ax).collections[0].get_segments()
    doubt = 2 * sizes.std() / np.sqrt(len(sizes))
    assert (low, high) == pytest.approx((sizes.mean() - doubt, sizes.mean() + doubt))


def test_tiny_values_put_no_factor_over_the_label(ax):
    model = wm.LinearRegression().fit(LINE, WAVE * 1e-7)
    wm.plot.waterfall(wm.explain(model, LINE), ax).figure.draw_without_rendering()
    assert ax.xaxis.get_offset_text().get_text() == ""
    assert "e\N{MINUS SIGN}0" in "".join(each.get_text() for each in ax.get_xticklabels())


def test_residuals(ax):
    model = wm.LinearRegression().fit(LINE, WAVE)
    [points] = scatters(wm.plot.residuals(model, LINE, WAVE, ax))
    np.testing.assert_allclose(points.T, [model.predict(LINE), WAVE - model.predict(LINE)])


def test_the_loss_curve_ends_at_its_floor(ax):
    model = wm.LogisticRegression(solver="gd").fit(X, Y)
    curve, floor = wm.plot.loss_curve(model, ax).lines
    np.testing.assert_array_equal(curve.get_ydata(), model.loss_curve_)
    assert 0 <= model.loss_curve_[-1] - floor.get_ydata()[0] < 1e-3


def test_the_heat_map_has_each_candidates_score(ax):
    model = wm.TunedSVC(param_grid={"gamma": [4.0, 0.5, 16.0], "C": [10, 1]}).fit(X, Y)
    expected = pd.DataFrame(model.cv_results_).pivot_table(
        "mean_test_score", "param_C", "param_gamma"
    )
    np.testing.assert_allclose(wm.plot.search(model, ax).images[0].get_array(), expected)
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("gamma", "C")


def test_the_classifier_plots_agree_with_scikit_learn():
    model, axes = wm.LogisticRegression().fit(X, Y), Figure().subplots(4)
    scores, chances = model.decision_function(X), model.predict_proba(X)[:, 1]
    counts = [int(text.get_text()) for text in wm.plot.confusion(model, X, Y, axes[0]).texts]
    assert counts == metrics.confusion_matrix(Y, model.predict(X)).ravel().tolist()
    curve = wm.plot.roc(model, X, Y, axes[1]).lines[0].get_data()
    assert metrics.auc(*curve) == pytest.approx(metrics.roc_auc_score(Y, scores))
    wm.plot.precision_recall(model, X, Y, axes[2], positive=0)
    assert f"{metrics.average_precision_score(Y == 0, -scores):.3f}" in legend(axes[2])[0]
    said, seen = wm.plot.calibration(model, X, Y, axes[3]).lines[0].get_data()
    low = chances < 0.1
    assert (said[0], seen[0]) == pytest.approx((chances[low].mean(), Y[low].mean()))


def test_the_waterfall_steps_from_the_base_value_to_the_output():
    model, axes = wm.SVR().fit(IRIS.data, IRIS.target), Figure().subplots(2)
    found = wm.explain(model, IRIS.data[::30])
    first, *_, last = wm.plot.waterfall(found, axes[0], row=3, top=2).patches
    assert first.get_x() == pytest.approx(found.base_values[3])
    assert last.get_x() + last.get_width() == pytest.approx(model.predict(IRIS.data[90:91])[0])
    widths = [bar.get_width() for bar in wm.plot.importance(found, axes[1]).patches]
    assert widths == pytest.approx(sorted(np.abs(found.values).mean(axis=0), reverse=True))


def test_a_series_shows_its_flags_or_its_forecast():
    values = np.sin(np.arange(200) * np.pi / 6) + 9 * (np.arange(200) == 120)
    table = pd.DataFrame({"day": pd.date_range("2024-01-01", periods=200), BROKEN: values})
    first, second = Figure().subplots(2)
    with pytest.warns(UserWarning, match="sorted by time"):
        found = wm.outliers(table[::-1], time="day")
    [flagged] = scatters(wm.plot.series(found, first))
    assert sorted(flagged[:, 1]) == sorted(values[::-1][found.flags])
    with warnings.catch_warnings(action="ignore"):  # that the naive forecast is as good
        ahead = wm.forecast(table[:70], season=12)
    np.testing.assert_array_equal(wm.plot.series(ahead, second).lines[-1].get_ydata(), ahead.values)
    first.figure.savefig(io.BytesIO())


def test_names_and_labels_stay_text():
    frame, labels = pd.DataFrame(X, columns=[BROKEN, "b"]), np.array([BROKEN, "_b"])[Y]
    model, axes = wm.SVC(probability=True).fit(frame, labels), Figure().subplots(9)
    for name, ax in zip(["boundary", "confusion", "roc", "precision_recall"], axes, strict=False):
        getattr(wm.plot, name)(model, frame, labels, ax)
    wm.plot.calibration(model, frame, labels, axes[4], positive=BROKEN)
    wm.plot.importance(model, axes[5])
    wm.plot.waterfall(wm.explain(model, frame[:1]), axes[6])
    target = pd.Series(X[:, 0], name=BROKEN)
    wm.plot.regression(line := wm.Ridge().fit(frame, target), frame, target, axes[7])
    wm.plot.residuals(line, frame, target, axes[8])
    axes[0].figure.savefig(io.BytesIO())
    assert axes[0].get_xlabel() == BROKEN
    assert legend(axes[0])[:2] == [BROKEN, "_b"]


def test_without_axes_it_makes_a_figure():
    plt.switch_backend("agg")
    ax = wm.plot.confusion(wm.SVC().fit(X, Y), X, Y)
    assert ax.figure is plt.gcf()
    plt.close(ax.figure)


@pytest.mark.parametrize(
    ("draw", "message"),
    [
        (lambda m, ax: wm.plot.residuals(m, X, Y, ax), "is for regression"),
        (lambda m, ax: wm.plot.boundary(m, X, Y[1:], ax), "80 rows, but y has 79"),
        (lambda m, ax: wm.plot.boundary(m, X, Y, ax, columns=[0, 5]), "no column of numbers '5'"),
        (lambda m, ax: wm.plot.boundary(m, X, Y, ax, columns=[0, 0]), "2 different columns"),
        (lambda m, ax: wm.plot.boundary(wm.SVC(), X, Y, ax), "not fitted"),
        (lambda m, ax: wm.plot.confusion(m, X, Y + 1, ax), "never saw"),
        (lambda m, ax: wm.plot.confusion(m, X, None, ax), "pass them as y"),
        (lambda m, ax: wm.plot.roc(m, X, Y * 0, ax), "some of another"),
        (lambda m, ax: wm.plot.calibration(m, X, Y, ax), "probability=True"),
        (wm.plot.loss_curve, "solver='gd'"),
        (wm.plot.search, "needs a TunedSVC"),
        (wm.plot.waterfall, "a result of explain"),
        (wm.plot.series, "outliers or forecast"),
    ],
)
def test_a_request_that_makes_no_sense_is_refused(ax, draw, message):
    with pytest.raises((ValueError, TypeError), match=message):
        draw(wm.SVC().fit(X, Y), ax)


def test_a_table_model_has_no_search_to_plot_and_says_what_it_has(ax):
    model = wm.fit(pd.DataFrame(X).assign(y=Y), model="logistic")
    with pytest.raises(ValueError, match=r"summary_\['comparison'\]"):
        wm.plot.search(model, ax)
