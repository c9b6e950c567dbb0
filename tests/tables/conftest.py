import dataclasses

import pytest

from widemargin.tables.grids import limits


@pytest.fixture
def lower_limit(monkeypatch):
    def lower(**values):
        monkeypatch.setattr(limits, "LIMITS", dataclasses.replace(limits.LIMITS, **values))

    return lower


@pytest.fixture
def small_chunks(monkeypatch):
    """A chunk for each row of a text file."""
    monkeypatch.setattr(limits, "CHUNK_CHARACTERS", 0)
