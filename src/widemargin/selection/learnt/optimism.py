"""How much leave-one-out values flatter a kernel that was learnt from the same rows.

In a small table the kernel has learnt a little of each row. The folds of a comparison measure that,
since they have both those values and honest ones.
"""

from dataclasses import replace

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import log_softmax

from widemargin.native.memory import Array
from widemargin.predictors.heads import ClassScores, Head
from widemargin.selection.examples import Sample
from widemargin.selection.learnt.losses import class_head

_MOST_OPTIMISM = 3


def optimism_of(sample: Sample, left_out: list[Array], honest: list[Array]) -> float:
    """The factor by which errors must be widened, or logits shrunk. It is at least 1.

    Each fold has `left_out` values for its training rows, and `honest` ones for its test rows.
    """
    trained, tested = (np.concatenate(side) for side in zip(*sample.folds, strict=True))
    own, new, weights = np.concatenate(left_out), np.concatenate(honest), sample.weights
    if not sample.all_classes:
        stated = np.average(np.abs(sample.y[trained] - own[:, 0]), weights=weights[trained])
        found = np.average(np.abs(sample.y[tested] - new[:, 0]), weights=weights[tested])
        return float(np.clip(found / (stated or np.inf), 1, _MOST_OPTIMISM))
    codes, some = (
        sample.classes.searchsorted(sample.y),
        slice(None, None, len(sample.folds) - 1 or 1),
    )
    head = class_head(
        "squares", sample.classes, own[some], codes[trained][some], weights[trained][some]
    )
    shares = np.bincount(codes, weights)

    def log_loss(optimism: float) -> float:
        logs = log_softmax(tempered(head, optimism, shares).logits(new), axis=1)
        return float(-weights[tested] @ logs[np.arange(len(tested)), codes[tested]])

    return float(minimize_scalar(log_loss, bounds=(1, _MOST_OPTIMISM), options={"xatol": 0.01}).x)


def tempered(head: Head, optimism: float, shares: Array) -> ClassScores:
    """With its logits drawn towards those of the classes' `shares`."""
    assert isinstance(head, ClassScores)
    pull = (1 - 1 / optimism) * np.log(shares / shares.sum())
    if head.bends is not None:
        return replace(head, bends=head.bends / optimism + np.pad(pull, (3, len(pull) ** 2)))
    assert head.sigmoids is not None
    return replace(head, sigmoids=head.sigmoids / optimism + [0, pull[1] - pull[0]])
