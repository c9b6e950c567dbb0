"""Images or documents as a `Dataset`. A file's name is never a column, so it cannot be learnt."""

import os
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa

from widemargin.base.progress import Meter, patient_meter
from widemargin.base.warning import warn
from widemargin.tables.cells.arrays import distinct
from widemargin.tables.cells.images import ImageFormat
from widemargin.tables.cells.terms import Texts
from widemargin.tables.cells.text import WORD_GAPS, counted
from widemargin.tables.dataset import Dataset
from widemargin.tables.files import images
from widemargin.tables.files.classes import CLASS, SUBFOLDER
from widemargin.tables.files.collection import Collection, Item
from widemargin.tables.files.listing import FileKind, Listing, kind_of, list_folder, list_pair
from widemargin.tables.grids import limits
from widemargin.tables.grids.grid import Grid, Places
from widemargin.tables.grids.options import ReadOptions
from widemargin.tables.parsing import spellings
from widemargin.tables.parsing.columns import Column, ColumnType, Table
from widemargin.tables.parsing.kinds import IDENTIFIER
from widemargin.tables.parsing.parser import Parser
from widemargin.tables.parsing.schema import Schema
from widemargin.tables.readers.sources import Data, is_folder
from widemargin.tables.readers.streams import STANDARD_INPUT
from widemargin.tables.targets import Target

_ITEMS_AT_ONCE = 1000


def training_files(data: Data) -> Listing | None:
    """None if `data` is a table."""
    if is_folder(data):
        return list_folder(Path(data), ("image", "text", "idx"))
    is_path = isinstance(data, str | os.PathLike) and str(data) != STANDARD_INPUT
    return list_pair(Path(data)) if is_path and kind_of(Path(data)) == "idx" else None


def read_files(
    listing: Listing,
    target: str | None,
    kinds: Mapping[str, str],
    options: ReadOptions,
    *,
    needs_target: bool,
    progress: bool,
) -> Dataset:
    """For training."""
    if kinds:
        raise ValueError(f"{listing.root} is not a table, so it has no columns to override.")
    target = CLASS if target is None else str(target)
    files = Collection.of(listing, "train" if needs_target else None, target)
    form = images.format_for(files.sources) if files.kind == "image" else None
    items, size = [], 0
    with patient_meter("Reading", visible=None if progress else False) as meter:
        for item in files.items(form, options.encoding, meter):
            items.append(item)
            limits.check_size(files.name, size := size + (0 if form else len(item.content)))
    kind = ColumnType(files.kind, files.kind, withholds=files.kind == "text")
    answer = ColumnType(target, "category", keep_case=True)  # folders of letters may be A and a
    schema = Schema((kind,), target=answer if needs_target else None, reads_files=True)
    dataset = _dataset(files, items, 0, schema, kind, options)
    assert isinstance(dataset.inputs, Table)
    column, groups = dataset.inputs[kind.name], _groups(files, items, target)
    _tell_of_copies(dataset, column)
    gaps = tuple(replace(each, values=np.full(len(items), -1)) for each in groups)
    schema = replace(
        schema,
        columns=(kind, *(each.type for each in groups)),
        target=dataset.target.words.type if dataset.target else None,
        images=None if column.images is None else ImageFormat.of(column.images),
    )
    table = replace(dataset.inputs, columns=(column, *gaps))
    return replace(dataset, inputs=table, schema=schema, unread=groups)


def _groups(files: Collection, items: list[Item], target: str) -> tuple[Column, ...]:
    """Files that share a folder may be of one person, which the split must then respect."""
    if len(set(files.groups)) < 2:
        return ()
    codes = distinct(pa.array([files.groups[item.place] or None for item in items], pa.string()))[0]
    kind = ColumnType(SUBFOLDER if target == CLASS else "folder", "category", IDENTIFIER)
    return (Column(kind, codes, Texts([])),)


def _tell_of_copies(dataset: Dataset, column: Column) -> None:
    rows = np.flatnonzero(~column.gaps)
    _, firsts, places = np.unique(column.values[rows], return_index=True, return_inverse=True)
    if copies := len(rows) - len(firsts):
        dataset.notes.append(f"{copies:,} of them repeat the content of another.")
    if dataset.target is None:
        return
    labels, originals = dataset.target.words.values, rows[firsts[places]]
    if len(odd := np.flatnonzero(labels[rows] != labels[originals])):
        pair = " and ".join(dataset.places.at(each[odd[0]]) for each in (originals, rows))
        warn(
            f"{dataset.places.source}: {counted(len(odd), column.kind)} also in another class. "
            f"The first such pair is {pair}."
        )


def later_files(
    data: Data, schema: Schema, target: str | None, *, labels: bool
) -> Collection | None:
    """None if `data` is a table, or if the model reads neither images nor one text."""
    used = [column for column in schema.columns if not column.left_out]
    if [column.kind for column in used] not in (["image"], ["text"]):
        return None
    wanted: tuple[FileKind, ...] = ("image", "idx") if schema.images else ("text",)
    listing = _later_listing(data, wanted, reads_files=schema.reads_files)
    if listing is None and not schema.images:
        if schema.reads_files and isinstance(data, list | tuple) and str in map(type, data):
            raise TypeError(
                "A list of strings could hold texts or the names of files. Give each file as a "
                f"pathlib.Path, or each text as {{{used[0].name!r}: text}}."
            )
        return None
    if listing is not None and (listing.kind == "idx" or listing.root.is_dir() or not labels):
        usual = schema.target.name if schema.reads_files and schema.target else CLASS
        return Collection.of(listing, "test" if labels else None, target or usual)
    if labels:
        raise ValueError("To be scored, the files must lie in a folder for each class.")
    if isinstance(data, np.ndarray) and data.ndim in (3, 4) and schema.images:
        if data.ndim == 3 and data.shape[2] in {1, 3, 4} - {schema.images.width}:
            raise ValueError(
                f"An array of shape {data.shape} looks like one image with its channels last. "
                "Give a stack of images, such as image[None]."
            )
        return Collection.of_array("The array", data, None, [])
    given = str(data) if isinstance(data, str | os.PathLike) else f"The {type(data).__name__}"
    if isinstance(data, str | os.PathLike) and str(data) != STANDARD_INPUT:
        Path(data).stat()  # a mistyped path is reported as that
    raise ValueError(
        f"{given} has no images. This model takes an image file, a folder or a list of them, an "
        "idx file, or an array of shape (images, height, width)."
    )


def _later_listing(
    data: Data, wanted: tuple[FileKind, ...], *, reads_files: bool
) -> Listing | None:
    """To a model of a table, a text file is a table too, with a text in each line."""
    kind = wanted[0]
    if isinstance(data, list | tuple):
        types = (str, os.PathLike) if kind == "image" else os.PathLike
        are_paths = data and all(isinstance(each, types) for each in data)
        return Listing(Path("The list"), kind, list(map(Path, data))) if are_paths else None
    if not isinstance(data, str | os.PathLike):
        return None
    path = Path(data)
    if is_folder(data):
        return list_folder(path, wanted)
    found = "text" if str(path) == STANDARD_INPUT else kind_of(path)
    is_document = reads_files or path.suffix.lower() in (".eml", ".mbox")
    if found not in wanted or not is_document:
        return None
    return list_pair(path) if found == "idx" else Listing(path, kind, [path])


def file_chunks(files: Collection, schema: Schema, options: ReadOptions) -> Iterator[Dataset]:
    """As `read_chunks` gives a table's."""
    [kind] = (column for column in schema.columns if not column.left_out)
    items, size, before = list[Item](), 0, 0
    for item in files.items(schema.images, options.encoding, Meter(None)):
        if len(items) == _ITEMS_AT_ONCE or size > limits.CHUNK_CHARACTERS:
            yield _dataset(files, items, before, schema, kind, options)
            items, size, before = [], 0, before + len(items)
        items.append(item)
        size += len(item.content)
    yield _dataset(files, items, before, schema, kind, options)


def _dataset(
    files: Collection,
    items: list[Item],
    before: int,
    schema: Schema,
    kind: ColumnType,
    options: ReadOptions,
) -> Dataset:
    names = np.array([item.name for item in items], object) if items[0].name else None
    numbers = before + np.arange(1, len(items) + 1)
    places = Places(files.name, files.kind, numbers, names=names)
    contents = [item.content for item in items]
    if files.kind == "image":
        codes, pixels = images.stacked(contents, schema.images.shape[2] if schema.images else None)
        column = Column(kind, codes, images=pixels)
    else:
        options = replace(options, missing=(*schema.missing, *options.missing))
        parser = Parser(Grid(files.name, None, 1, iter(())), options, training=False)
        column = parser.words(kind, pa.array(contents, pa.string()), WORD_GAPS)
    target = None
    if files.labels is not None:
        codes_, levels = distinct(pa.array([files.labels[item.place] for item in items]))
        answer = schema.target or ColumnType(CLASS, "category")
        answer = replace(answer, apart=tuple(spellings.apart_by_digits(levels)))
        target = Target(Column(answer, codes_, Texts(levels)), None, places)
    notes = [] if before else [*files.notes]
    return Dataset(Table((column,), places), target, schema, places, notes)
