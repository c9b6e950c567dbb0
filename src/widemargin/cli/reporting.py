"""The `--report` flag of `fit`, `outliers` and `forecast`."""

from pathlib import Path
from typing import Any

from widemargin.cli.console import note


def save_report(result: Any, path: Path | None, data: Path) -> None:
    if path is None:
        return
    from widemargin.insight.reports.writing import page_of, write_page

    write_page(page_of(result), path, source="" if str(data) == "-" else data.name)
    note(f"Wrote the report to {path}")
