"""How a fit came about: the loss at each step, and the scores of a search."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import PowerNorm
from sklearn.utils.validation import check_is_fitted

from widemargin.insight.plots import canvas
from widemargin.tables.cells.text import listed

_MOST_WRITTEN = 7  # cells across, in which scores can still be read
_PREFERRED = "C", "gamma"


def loss_curve(model: Any, ax: Axes | None = None) -> Axes:
    """The loss after each step of `LogisticRegression(solver="gd")`, and its proven floor."""
    if hasattr(model, "fit"):
        check_is_fitted(model)
    if not hasattr(model, "loss_curve_"):
        solver = f" with solver={model.solver!r}" if hasattr(model, "solver") else ""
        raise ValueError(
            f"This {type(model).__name__}{solver} keeps no loss curve. Only gradient descent does: "
            "fit LogisticRegression(solver='gd'). Other fits say in certificate_ how they ended."
        )
    losses, proof = np.array(model.loss_curve_, np.float64), getattr(model, "certificate_", None)
    losses[~np.isfinite(losses)] = np.nan
    ax = canvas.axes(ax)
    [line] = ax.plot(np.arange(1, len(losses) + 1), losses, color=canvas.BLUE)
    if proof is not None and proof.reason != "diverged" and proof.dual > 0 and len(losses):
        floor = np.nanmin(losses) * proof.dual / proof.primal  # the curve is a mean, not a sum
        bound = ax.axhline(floor, color=canvas.GREY, linestyle="dashed", linewidth=1)
        canvas.legend(ax, [(line, "gradient descent"), (bound, "the least possible")], loc="best")
    canvas.label(ax, "Step", "Mean loss")
    return ax


def search(model: Any, ax: Axes | None = None, *, parameters: Sequence[str] | None = None) -> Axes:
    """A heat map of a search's scores, with the chosen candidate outlined.

    Parameters
    ----------
    model : TunedSVC or TunedSVR
    parameters : one or two names, optional
        The vertical and horizontal axes: by default C and gamma, or whichever vary. Each cell has
        its best score over the other parameters. An automatic search shows the round that tried
        the most candidates.
    """
    if hasattr(model, "fit"):
        check_is_fitted(model)
    if not hasattr(model, "best_params_"):
        hint = " A table model keeps only each kind's best score, in summary_['comparison']."
        raise ValueError(
            f"plot.search needs a TunedSVC or TunedSVR, not a {type(model).__name__}."
            f"{hint * hasattr(model, 'summary_')}"
        )
    candidates, scores, remark = _widest_round(model)
    names = _axes(candidates, [parameters] if isinstance(parameters, str) else parameters)
    down, across = ([_text(each.get(name)) for each in candidates] for name in names)
    ys, xs = (_in_order([each.get(name) for each in candidates]) for name in names)
    grid = np.full((len(ys), len(xs)), np.nan)
    np.fmax.at(grid, ([ys.index(y) for y in down], [xs.index(x) for x in across]), scores)
    if not np.isfinite(grid).any():
        raise ValueError("This search scored no candidate.")

    ax = canvas.axes(ax)
    norm = PowerNorm(3)  # the differences that matter are among the best
    image = ax.imshow(grid, origin="lower", aspect="auto", norm=norm, interpolation="none")
    bar = ax.figure.colorbar(image, ax=ax, label="Cross-validated score")
    bar.set_ticks(np.unique(norm.inverse(np.linspace(0, 1, 5))).tolist())
    bar.ax.yaxis.set_major_formatter("{x:.3g}")
    for (row, column), score in np.ndenumerate(grid if len(xs) <= _MOST_WRITTEN else []):
        if np.isfinite(score):
            ink = canvas.INK if norm(score) > 0.6 else "white"
            ax.text(
                column, row, f"{score:.3g}", ha="center", va="center", color=ink, size="x-small"
            )
    y, x = (_text(model.best_params_.get(name)) for name in names)
    if y in ys and x in xs:
        corners = np.array([[-1, 1, 1, -1, -1], [-1, -1, 1, 1, -1]]) / 2
        outline = corners + np.array([[xs.index(x)], [ys.index(y)]])
        ax.plot(*outline, color=canvas.ORANGE, linewidth=2.5, clip_on=False)
    # A candidate may lack a parameter, as the linear kernel lacks gamma.
    ys, xs = (
        [text or "none" * bool(name) for text in each]
        for name, each in zip(names, (ys, xs), strict=True)
    )
    canvas.name_ticks(ax.yaxis, ys)
    canvas.name_ticks(ax.xaxis, xs, rotation=45, ha="right", rotation_mode="anchor")
    canvas.label(ax, names[1], names[0], remark)
    return ax


def _widest_round(model: Any) -> tuple[list[dict[str, Any]], Any, str]:
    """Scores on samples of different sizes do not compare, so only one size is shown."""
    final, rounds = model.cv_results_, getattr(model, "screening_results_", None)
    if rounds and len(rounds["params"]):
        sizes, counts = np.unique(rounds["n_rows"], return_counts=True)
        if counts.max() > len(final["params"]):
            size = sizes[counts == counts.max()][-1]
            places = np.flatnonzero(rounds["n_rows"] == size)
            candidates = [rounds["params"][k] for k in places]
            return candidates, rounds["mean_test_score"][places], f"Screened on {size:,} rows"
    return list(final["params"]), final["mean_test_score"], ""


def _axes(candidates: list[dict[str, Any]], given: Sequence[str] | None) -> list[str]:
    """Two names, of which the first is empty if there is only one parameter to show."""
    known = list(dict.fromkeys(name for each in candidates for name in each))
    if given is None:
        varied = [name for name in known if len({_text(c.get(name)) for c in candidates}) > 1]
        given = sorted(varied or known, key=lambda name: (name not in _PREFERRED, name))[:2]
    elif not (len(set(given)) == len(given) in (1, 2) and set(given) <= set(known)):
        raise ValueError(f"parameters takes one or two of {listed(known)}, not {listed(given)}.")
    return ["", "", *given][-2:]


def _text(value: Any) -> str:
    if isinstance(value, float):
        return f"{value:.4g}"
    return "" if value is None else canvas.short(value, 20)


def _in_order(values: list[Any]) -> list[str]:
    def key(value: Any) -> tuple[float, str]:
        is_number = isinstance(value, int | float | np.number)
        return (float(value), "") if is_number else (np.inf, str(value))

    return list(dict.fromkeys(map(_text, sorted(values, key=key))))
