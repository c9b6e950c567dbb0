"""Folders in which a log says which Parquet files belong to the table."""

from pathlib import Path
from urllib.parse import unquote

import pyarrow as pa

from widemargin.tables.cells.text import tidy

Keys = dict[str, str | None]  # a file's value in each column that the table is partitioned by

_EXPORT = "Export its current rows to plain Parquet, or pass them as a frame."


def logged_files(folder: Path) -> dict[Path, Keys] | None:
    """The current files of a table that starts at this folder, or None if none does."""
    if (folder / ".hoodie").is_dir() or any(folder.glob("metadata/*.metadata.json")):
        kind = "Hudi" if (folder / ".hoodie").is_dir() else "Iceberg"
        raise ValueError(
            f"{folder} is an Apache {kind} table, whose files may hold deleted rows. {_EXPORT}"
        )
    return _delta_files(folder) if (folder / "_delta_log").is_dir() else None


def _delta_files(folder: Path) -> dict[Path, Keys]:
    what = f"{folder} is a Delta Lake table"
    try:
        import deltalake
    except ImportError:
        raise ValueError(
            f"{what}, which needs the package deltalake. In widemargin's source folder, run: "
            'pip install ".[delta]"'
        ) from None
    try:
        table = deltalake.DeltaTable(folder.resolve())
        actions = pa.table(table.get_add_actions()).to_pylist()
        mapping = table.metadata().configuration.get("delta.columnMapping.mode", "none")
    except Exception as error:  # the library raises plain ones as well as its own
        raise ValueError(f"{what} whose log cannot be read: {tidy(str(error))}") from error
    if mapping != "none" or any(action.get("deletion_vector") for action in actions):
        feature = "deletion vectors" if mapping == "none" else "column mapping"
        raise ValueError(f"{what} with {feature}, which its files alone do not show. {_EXPORT}")
    files = {}
    for action in actions:
        within = Path(unquote(action["path"]))
        if within.is_absolute() or ".." in within.parts or not (folder / within).is_file():
            raise ValueError(f"{what} whose log lists {within}, but that is not in the folder.")
        keys = (action.get("partition") or {}).items()
        files[folder / within] = {key: None if v is None else str(v) for key, v in keys}
    return files
