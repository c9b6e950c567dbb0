"""Draws the README's chart from the tables of performance.md: python docs/figures/speed.py

It also prints the README's sentence about those figures.
"""

from itertools import dropwhile, takewhile
from pathlib import Path

from matplotlib.figure import Figure

HERE = Path(__file__).parent
# Each section of performance.md, with its column of ratios and the colour of its bars.
SECTIONS = {
    "Everyday problems": ("Fit", "#56b4e9"),
    "Large kernel SVMs": ("Fit", "#0072b2"),
    "Linear models": ("Fit", "#009e73"),
    "Tuning": ("Speed", "#e69f00"),
}
MEAN = "Geometric mean"
TICKS = [1, 2, 5, 10, 20, 50, 100, 200, 500, 1000]


def first_table(section):
    """The rows of the section's first table, by workload, as dicts of cells by heading."""
    page = (HERE.parent / "performance.md").read_text(encoding="utf-8")
    lines = page.split(f"\n## {section}\n")[1].splitlines()
    lines = takewhile(bool, dropwhile(lambda line: not line.startswith("|"), lines))
    names, _, *rows = ([cell.strip() for cell in line.split("|")[1:-1]] for line in lines)
    return {row[0]: dict(zip(names, row, strict=True)) for row in rows}


def bars(section):
    """Each workload's name, its ratio as printed, and the peer that the ratio is against."""
    for name, row in first_table(section).items():
        if name != MEAN:
            peer = row.get("Fastest peer", "GridSearchCV")
            if row.get("Its objective", "the same") != "the same":
                peer += ", short of the optimum"
            yield name, row[SECTIONS[section][0]], peer


def headline():
    everyday, large, linear = (first_table(name)[MEAN]["Fit"] for name in list(SECTIONS)[:3])
    return (
        f"everyday kernel SVMs fit {everyday}, large ones {large} and linear models {linear} "
        "sooner than the fastest peer"
    )


def contents():
    """All that the chart shows. The picture records it, so that a test can tell if it is stale."""
    return repr({section: list(bars(section)) for section in SECTIONS})


def number(ratio):
    return float(ratio.removesuffix("x").replace(",", ""))


def draw():
    groups = {name: sorted(bars(name), key=lambda bar: -number(bar[1])) for name in SECTIONS}
    sizes = [len(group) for group in groups.values()]
    ratios = [number(ratio) for group in groups.values() for _, ratio, _ in group]
    figure = Figure((9, 1.5 + 0.23 * sum(sizes)), dpi=100, layout="constrained")
    axes = figure.subplots(len(groups), sharex=True, height_ratios=sizes)
    for ax, (section, group) in zip(axes, groups.items(), strict=True):
        lengths = [number(ratio) - 1 for _, ratio, _ in group]
        drawn = ax.barh([bar[0] for bar in group], lengths, left=1, color=SECTIONS[section][1])
        ax.bar_label(drawn, [f"{ratio}  ({peer})" for _, ratio, peer in group], padding=4, size=9)
        ax.set_title(section, loc="left", weight="bold", size=11)
        ax.set(xscale="log", ylim=(len(group) - 0.4, -0.6))
        ax.tick_params(which="both", length=0, labelsize=9)
        ax.spines[["top", "right", "bottom"]].set_visible(False)
    ax.set_xticks(TICKS, [f"{tick:,}x" for tick in TICKS])
    ax.set_xlim(min(1, *ratios), 5 * max(ratios))  # with room for the labels
    ax.set_xlabel("The fastest peer's time to fit, over widemargin's (logarithmic scale)")
    figure.savefig(HERE / "speed.png", metadata={"Description": contents()})


if __name__ == "__main__":
    draw()
    print(headline())
