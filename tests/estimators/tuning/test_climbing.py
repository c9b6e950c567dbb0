"""The search follows a gain only if it is large enough to matter."""

import numpy as np

import widemargin as wm
from widemargin.estimators.tuning import automatic


def test_gains_within_the_noise_of_the_folds_are_not_followed(monkeypatch):
    def searches():
        for seed in range(6):
            X = np.random.default_rng(seed).normal(size=(300, 4))
            model = wm.TunedSVR().fit(X[:, :3], X[:, 0] + 0.2 * X[:, 1] ** 2 + 0.5 * X[:, 3])
            yield len(model.cv_results_["params"]), model.best_score_

    counts, scores = np.array([*searches()]).T
    monkeypatch.setattr(automatic, "_NOISE", 0)
    all_counts, best_scores = np.array([*searches()]).T
    assert counts.sum() < all_counts.sum()
    assert (best_scores - scores).max() < 0.01
