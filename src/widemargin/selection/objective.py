"""The metric, the costs and the threshold that a caller asks for, matched with the classes."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from widemargin.evaluation.metrics import METRICS, Metric
from widemargin.native.memory import Array
from widemargin.selection.decisions import DecisionRule, at_threshold, by_weights
from widemargin.selection.request import Request
from widemargin.tables.cells.text import listed, quoted, tidy
from widemargin.tables.targets import places_among

_YES = frozenset(["1", "1.0", "+1", "true", "t", "yes", "y", "positive", "pos"])
_COSTS = "ACTUAL>PREDICTED=COST, with commas between, such as ill>well=50,well>ill=1"


def metric_for(request: Request, classes: Array, sizes: Array) -> Metric:
    """`classes` is empty for a regression."""
    task, given = "classification" if len(classes) else "regression", request.metric
    if given is None:
        given = "log_loss" if len(classes) else "r2"
    if isinstance(given, str) and "=" not in given:
        given = given.lower().replace("-", "_").removeprefix("roc_")
    name = given if isinstance(given, str) and "=" not in given else "cost"
    suited = [k for k, each in METRICS.items() if each.task == task and k != "cost"]
    is_table = name is not given and len(classes) > 0
    if name not in suited and not is_table:
        table = f", or costs as {_COSTS}" * (task == "classification")
        shown = quoted(name) if name is given else "a table of costs"
        raise ValueError(f"For {task}, --metric can be {', '.join(suited)}{table}; not {shown}.")
    if name in ("auc", "average_precision") and len(classes) > 2:
        raise ValueError(f"--metric {name} needs two classes, but there are {len(classes)}.")
    costs = _cost_table(given, classes) if is_table else None
    positive = _positive(classes, sizes)
    return replace(METRICS[name], classes=len(classes), positive=positive, costs=costs)


def rule_for(
    request: Request, metric: Metric, totals: Array, weights: Array | None
) -> DecisionRule:
    """`totals` has the weight of each class's rows, and `weights` any that move the decision."""
    pinned = None
    if request.threshold is not None:
        if metric.classes != 2:
            found = f"there are {metric.classes}" if metric.classes else "this is a regression"
            raise ValueError(f"--threshold needs two classes, but {found}.")
        pinned = at_threshold(request.threshold, metric.positive)
    elif weights is not None:
        pinned = by_weights(weights) if metric.costs is None else weights[:, None] * metric.costs
    return DecisionRule(metric, totals / totals.sum(), pinned)


def _positive(classes: Array, sizes: Array) -> int:
    """The class that is looked for: the one that says yes, or else the rarer."""
    if len(classes) != 2:
        return 1
    labels = [str(label).lower() for label in classes.tolist()]
    says_yes = [label in _YES for label in labels]
    if sum(says_yes) == 1 and not {"1", "2"} <= {*labels}:
        return says_yes.index(True)
    return int(sizes[1] <= sizes[0])


def _cost_table(given: Any, classes: Array) -> Array:
    """A mistake that is not listed costs 1, and a right answer 0."""
    costs = by_weights(np.ones(len(classes)))
    given = given.to_dict("index") if hasattr(given, "loc") else given
    try:
        if isinstance(given, str | Mapping):
            for actual, predicted, cost in _entries(given, classes):
                costs[actual, predicted] = float(cost)
        else:
            costs = np.array(given, np.float64).reshape(costs.shape)
    except LookupError as error:
        raise ValueError(
            f"--metric {error.args[0]}, but the classes are {listed(classes)}."
        ) from None
    except (TypeError, ValueError, AttributeError):
        raise ValueError(
            f"--metric takes costs as {_COSTS}; as {{actual: {{predicted: cost}}}}; or as a square "
            f"table with a row for each actual class of {listed(classes)}."
        ) from None
    excess = costs - costs.diagonal()[:, None]
    if not (np.isfinite(costs).all() and (excess >= 0).all() and excess.any()):
        raise ValueError(
            "--metric needs finite costs, with a mistake that costs more than the right answer, "
            "and none that costs less."
        )
    return costs


def _entries(given: str | Mapping[Any, Any], classes: Array) -> Iterator[tuple[int, int, Any]]:
    def place(label: object) -> int:
        if (found := places_among(classes, [tidy(str(label))])[0]) < 0:
            raise LookupError(f"names {quoted(str(label))}")
        return found

    if isinstance(given, Mapping):
        for actual, row in given.items():
            yield from ((place(actual), place(other), cost) for other, cost in row.items())
        return
    for item in given.split(","):
        pair, _, cost = item.rpartition("=")
        # A label may itself have the sign, as ">50K" does.
        cuts = [(pair[:k], pair[k + 1 :]) for k, sign in enumerate(pair) if sign == ">"]
        known = (cut for cut in cuts if min(places_among(classes, [*map(tidy, cut)])) >= 0)
        actual, predicted = next(known, None) or pair.split(">", 1)
        yield place(actual), place(predicted), cost
