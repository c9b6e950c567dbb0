import numpy as np
import pandas as pd
import pytest


@pytest.fixture(scope="session")
def houses():
    """A table as it comes: a key, words, gaps, and a price that is not linear in any column."""
    random, rows = np.random.default_rng(0), 900
    table = pd.DataFrame(
        {
            "id": np.arange(rows) + 70_000,
            "area": random.uniform(30, 200, rows).round(1),
            "age": random.uniform(0, 80, rows).round(),
            "town": random.choice(["Oslo", "Rome", "Lima"], rows),
        }
    )
    value = 1000 * table.area + 60 * (table.age - 40) ** 2 + 50_000 * (table.town == "Oslo")
    table["price"] = (value + random.normal(0, 8000, rows)).round(2)
    table.loc[::50, "area"] = np.nan
    return table


@pytest.fixture(scope="session")
def rings():
    """Three classes that no line separates."""
    random, rows = np.random.default_rng(1), 450
    codes, angle = np.arange(rows) % 3, random.uniform(0, 2 * np.pi, rows)
    radius = 1 + codes + random.normal(0, 0.2, rows)
    names = np.array(["inner", "middle", "outer"])[codes]
    return pd.DataFrame(
        {"x": radius * np.cos(angle), "y": 900 * radius * np.sin(angle), "ring": names}
    )
