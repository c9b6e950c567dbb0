import random

import pytest
from fuzzing import SEEDS, TARGETS, attempt, mutated

RUNS = {"table": 30, "table_cells": 10, "model_document": 150}


@pytest.mark.parametrize("name", TARGETS)
def test_seeded_changes_are_read_or_refused(name, tmp_path):
    target, chance = TARGETS[name], random.Random(0)
    for _ in range(RUNS.get(name, 200)):
        attempt(target, mutated(chance.choice(SEEDS[target]), chance), tmp_path / "input")


def changed(name, old, new):
    seed = next(seed for seed in SEEDS[TARGETS[name]] if old in seed)
    return name, seed.replace(old, new, 1)


FOUND = {
    "an array's header with an open bracket": changed("array_member", b"(2, 2)", b"(2, ))"),
    "a gamma that overflows": changed("libsvm_model", b"0.33333333333333331", b"1e308"),
    "a number beside a control character": ("table_cells", b"\x1d.5"),
}


@pytest.mark.parametrize(("name", "content"), FOUND.values(), ids=FOUND)
def test_what_fuzzing_found(name, content, tmp_path):
    attempt(TARGETS[name], content, tmp_path / "input")
