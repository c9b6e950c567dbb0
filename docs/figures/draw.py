"""Draws the figures of mathematics.md and the README: python docs/figures/draw.py"""

import io
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from PIL import Image
from sklearn.datasets import make_blobs, make_moons

import widemargin as wm

HERE = Path(__file__).parent
PENGUINS = HERE.parents[1] / "examples" / "penguins.csv"
APART = make_blobs(40, centers=[(-1.5, -1), (1.5, 1)], cluster_std=0.7, random_state=1)
MIXED = make_blobs(80, centers=[(-1, -0.7), (1, 0.7)], cluster_std=0.9, random_state=3)
MOONS = make_moons(150, noise=0.2, random_state=0)


def least_squares(left, right):
    random = np.random.default_rng(0)
    X = random.uniform(0, 10, (60, 1))
    y = 2 + 0.8 * X[:, 0] + random.normal(0, 1, 60)
    model = wm.LinearRegression().fit(X, y)
    wm.plot.regression(model, X, y, left).set_title("The line")
    wm.plot.residuals(model, X, y, right).set_title("Its residuals")


def logistic(left, right):
    model = wm.LogisticRegression(solver="gd").fit(*MIXED)
    wm.plot.boundary(model, *MIXED, left).set_title("Where the probability is one half")
    wm.plot.loss_curve(model, right).set_title("Gradient descent")


def hard_margin(left, right):
    wm.plot.boundary(wm.LogisticRegression().fit(*APART), *APART, left)
    model = wm.SVC(kernel="linear", C=np.inf).fit(*APART)
    wm.plot.boundary(model, *APART, right)
    left.set_title("A line that separates")
    right.set_title(f"The widest: a margin of {1 / np.linalg.norm(model.coef_):.2f}")


def soft_margin(*axes):
    for ax, C in zip(axes, (0.03, 30), strict=True):
        model = wm.SVC(kernel="linear", C=C).fit(*MIXED)
        wm.plot.boundary(model, *MIXED, ax)
        ax.set_title(f"C = {C}: {len(model.support_)} support vectors")


def kernels(*axes):
    for ax, gamma in zip(axes, (1, 30), strict=True):
        wm.plot.boundary(wm.SVC(C=10, gamma=gamma).fit(*MOONS), *MOONS, ax)
        ax.set_title(f"The RBF kernel, gamma = {gamma}")


def tube(left, right):
    random = np.random.default_rng(0)
    X = random.uniform(0, 10, (80, 1))
    y = np.sin(X[:, 0]) + random.normal(0, 0.2, 80)
    grid = {"C": [0.01, 0.1, 1, 10, 100], "gamma": [0.003, 0.03, 0.3, 3, 30]}
    model = wm.TunedSVR(param_grid=grid, epsilon=0.25).fit(X, y)
    wm.plot.regression(model, X, y, left).set_title("The tube")
    wm.plot.search(model, right).set_title("Choosing C and gamma")


def penguins(left, right):
    ignored = dict.fromkeys(["island", "flipper_length_mm", "body_mass_g", "sex", "year"], "ignore")
    parameters = {"C": 4, "gamma": "scale"}
    model = wm.fit(PENGUINS, target="species", kinds=ignored, parameters=parameters)
    wm.plot.boundary(model, PENGUINS, ax=left).set_title("Three species, by their bills")
    left.get_legend().set_loc("lower right")
    whole = wm.fit(PENGUINS, target="species", parameters=parameters)
    wm.plot.waterfall(wm.explain(whole, PENGUINS), right, row=300)
    right.set_title("Why this penguin is a Chinstrap")


def save(draw):
    figure, content = Figure((10, 4), dpi=90, layout="constrained"), io.BytesIO()
    draw(*figure.subplots(1, 2))
    figure.savefig(content)
    # A palette makes the file much smaller.
    image = Image.open(content).convert("RGB").quantize(256, Image.Quantize.MEDIANCUT, kmeans=1)
    image.save(HERE / f"{draw.__name__.replace('_', '-')}.png", optimize=True)


if __name__ == "__main__":
    for each in least_squares, logistic, hard_margin, soft_margin, kernels, tube, penguins:
        save(each)
