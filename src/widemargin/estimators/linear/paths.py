"""A linear model along a path of C or alpha, for the price of a few fits."""

import copy
from collections.abc import Generator, Sequence
from typing import Any

from sklearn.base import clone

from widemargin.base.progress import ProgressBar
from widemargin.base.validation import checked_statistics, checked_weights
from widemargin.estimators.common.rules import check_parameters
from widemargin.estimators.linear.base import LinearModel
from widemargin.native.threads import Team, thread_count


def fit_path(
    model: LinearModel, X: Any, y: Any, values: Sequence[float], sample_weight: Any = None
) -> Generator[LinearModel, None, None]:
    """A fitted copy of `model` for each value of its C, or of its alpha if it is a ridge.

    The fits share one layout of X, and a ridge's share one Gram matrix. Each starts from the
    last, so the values should go from the most regularised to the least. The caller may stop at
    any point. A fit that falls short does not warn, but says so in its certificate.
    """
    walker, name = (
        clone(model).set_params(warm_start=True),
        "alpha" if hasattr(model, "alpha") else "C",
    )
    X = walker._checked_rows(X, reset=True)
    y, weights = walker._checked_targets(y, X), checked_weights(sample_weight, X.shape[0])
    shared: dict[str, Any] = {}
    with Team(thread_count(model.n_jobs)) as team:
        checked_statistics(X, team)
        for value in values:
            check_parameters(walker.set_params(**{name: value}), walker._rules)
            walker._learn_sharing(X, y, weights, team, ProgressBar(), shared)
            yield copy.copy(walker).set_params(warm_start=model.warm_start)
