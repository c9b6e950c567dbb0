"""The `--report` flag of `fit`, `outliers` and `forecast`."""

from pathlib import Path
from typing import Any

from widemargin.cli.console import check_output, note


def check_report(path: Path | None, inputs: list[Path | None], outputs: list[Path | None]) -> None:
    if path is None:
        return
    check_output(path, *inputs, flag="--report")
    if path.resolve() in (other.resolve() for other in filter(None, outputs)):
        raise ValueError(f"{path} is another output of this command. Give --report its own file.")


def save_report(result: Any, path: Path | None, data: Path) -> None:
    if path is None:
        return
    from widemargin.insight.reports.writing import page_of, write_page

    write_page(page_of(result), path, source="" if str(data) == "-" else data.name)
    note(f"Wrote the report to {path}")
