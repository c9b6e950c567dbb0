"""Draws the README's chart of accuracy from performance.md: python docs/figures/trees.py

It also prints the README's words about those figures.
"""

import runpy
from pathlib import Path

from matplotlib.figure import Figure

HERE = Path(__file__).parent
MEAN, RATIO = "Geometric mean, or total", "Over CatBoost's"
TICKS = [0.5, 0.6, 0.7, 0.8, 0.9, 1, 1.1, 1.2]


def ratios():
    table = runpy.run_path(str(HERE / "speed.py"))["first_table"]("Against boosted trees")
    return {name: float(row[RATIO]) for name, row in table.items()}


def headline():
    found = ratios()
    mean, wins = found.pop(MEAN), sum(ratio < 1 for ratio in found.values())
    return f"{mean:.2f} times CatBoost's loss, and is ahead on {wins} of {len(found)} public tables"


def draw():
    bars = sorted((ratio, name) for name, ratio in ratios().items() if name != MEAN)
    figure = Figure((9, 1 + 0.23 * len(bars)), dpi=100, layout="constrained")
    ax, colours = figure.subplots(), ["#0072b2" if ratio < 1 else "#d55e00" for ratio, _ in bars]
    drawn = ax.barh([name for _, name in bars], [r - 1 for r, _ in bars], left=1, color=colours)
    ax.bar_label(drawn, [f"{ratio:.3f}" for ratio, _ in bars], padding=4, size=9)
    ax.set(xscale="log", ylim=(len(bars) - 0.4, -0.6))
    ax.set_xticks(TICKS, [f"{tick:g}" for tick in TICKS])
    ax.set_xticks([], minor=True)
    ax.set_xlim(0.94 * bars[0][0], 1.06 * max(1, bars[-1][0]))  # with room for the labels
    ax.axvline(1, color="black", linewidth=0.8)
    ax.tick_params(length=0, labelsize=9)
    ax.spines[:].set_visible(False)
    ax.set_xlabel("widemargin's loss over CatBoost's, both at their defaults (lower is better)")
    figure.savefig(HERE / "trees.png", metadata={"Description": repr(ratios())})


if __name__ == "__main__":
    draw()
    print(headline())
