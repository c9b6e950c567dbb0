"""Prints a table of docs/performance.md: time and memory to read a CSV. Needs Linux."""

import multiprocessing
import re
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv

from widemargin.tables.dataset import read_chunks, read_for_training


def write_table(path: Path, rows: int) -> Path:
    random = np.random.default_rng(0)
    columns = {
        "town": random.choice(["Oslo", "Rome", "New York"], rows),
        "grade": random.choice(list("abcdefg"), rows),
        "sold": np.datetime64("2020-01-01", "s") + random.integers(0, 10**8, rows),
    }
    columns |= {f"x{i}": random.normal(size=rows).round(4) for i in range(7)}
    pyarrow.csv.write_csv(pa.table(columns), path)
    return path


def peak_megabytes() -> float:
    return int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0]) / 1024


def measure(path: Path, small: Path, whole: bool) -> str:
    schema = read_for_training(small).schema  # which also loads whatever is imported late
    memory, start = peak_megabytes(), time.perf_counter()
    if whole:
        read_for_training(path)
    else:
        sum(map(len, read_chunks(path, schema)))
    return f"{time.perf_counter() - start:.1f} s, {peak_megabytes() - memory:.0f} MB"


def main() -> None:
    print("| Rows | Whole | In chunks |\n|---|---|---|")
    fresh = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), max_tasks_per_child=1)
    with tempfile.TemporaryDirectory() as folder, fresh:
        small = write_table(Path(folder, "small.csv"), 100)
        for rows in (100_000, 1_000_000):
            path = write_table(Path(folder, "table.csv"), rows)
            cells = [fresh.submit(measure, path, small, whole).result() for whole in (True, False)]
            print(f"| {rows:,} | {' | '.join(cells)} |")


if __name__ == "__main__":
    main()
