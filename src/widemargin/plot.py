"""Pictures of models and results, drawn with Matplotlib.

Each function draws on `ax`, or else on a new figure, and returns the axes.
"""

from widemargin.insight.plots.boundary import boundary
from widemargin.insight.plots.drivers import importance, waterfall
from widemargin.insight.plots.images import image
from widemargin.insight.plots.regression import regression, residuals
from widemargin.insight.plots.scores import calibration, confusion, precision_recall, roc
from widemargin.insight.plots.series import series
from widemargin.insight.plots.training import loss_curve, search

__all__ = [
    "boundary",
    "calibration",
    "confusion",
    "image",
    "importance",
    "loss_curve",
    "precision_recall",
    "regression",
    "residuals",
    "roc",
    "search",
    "series",
    "waterfall",
]
