"""The parts of a report on images or documents."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from widemargin.insight.explanations.explaining import of_features
from widemargin.insight.explanations.explanation import Explanation
from widemargin.insight.plots import canvas, images
from widemargin.insight.reports.page import Block, Picture, TextTable, percent
from widemargin.insight.reports.sections.record import Record
from widemargin.native.memory import Array
from widemargin.tables.cells.images import eight_bits
from widemargin.tables.cells.text import counted
from widemargin.tasks.table.parts import ModelParts
from widemargin.tasks.table.scores.gallery import Gallery, TestedFile

_NO_FILES = (
    "A model file keeps neither the files that it was tested on nor their names. To see the "
    "mistaken ones, ask for the report with the fit, or give it a folder as X."
)


def mistakes(parts: ModelParts, record: Record) -> Iterator[Block]:
    if record.gallery is None and record.is_held_out and parts.schema and parts.schema.reads_files:
        yield _NO_FILES
    if record.gallery is None or not (files := record.gallery.mistakes):
        return
    if files[0].image is not None:
        pixels = _pixels(files)
        captions = [
            f"{canvas.short(each.truth, 16)}\ntaken for {canvas.short(each.predicted, 9)}\n"
            + images.file_name(each.name)
            for each in files
        ]
        yield Picture.of(
            "The mistaken images",
            "These are real images, at the size at which the model sees them. Share this page "
            "only as you would share them.",
            lambda ax: images.draw_images(ax, pixels, captions),
            height=images.height_of(len(files), pixels.shape[1:]),
        )
    rows = [
        (each.name, each.truth, each.predicted, "" if each.chance is None else percent(each.chance))
        for each in files
    ]
    caption = "Some of its mistakes" if files[0].chance is None else "Its surest mistakes"
    yield TextTable(rows, ("File", "Class", "Taken for", "How sure"), (3,), caption)
    yield "These are worth a look: sometimes it is the file that is in the wrong class."


def drivers(parts: ModelParts, found: Explanation, gallery: Gallery | None) -> Iterator[Block]:
    """`found` is an overview of a model of images."""
    assert parts.features is not None
    assert parts.features.image is not None
    assert found.grid is not None
    shape, sizes = parts.features.image.format.shape, found.importance.reshape(1, *found.grid)
    exactly = "worked out exactly" if found.errors is None else "estimated by sampling"
    yield (
        f"An image is divided into {counted(sizes.size, 'cell')}. Each answer can be split into a "
        f"share for each cell: its Shapley value, {exactly} here against {found.background_name}. "
        "If the model leans on the background, it may have learnt how the images were made, and "
        "not what they show."
    )
    yield Picture.of(
        "Where it looks",
        f"The darker the blue, the more that part moves an answer, on average over "
        f"{counted(len(found.values), 'image')}.",
        lambda ax: images.draw_images(ax, [np.zeros(shape)], [""], sizes),
        height=2.8,
    )
    if gallery is None or not (files := gallery.examples):
        return
    X = np.vstack([parts.features.image.apply(each.image) for each in files if each.image])
    names = [each.name for each in files]
    examples = replace(of_features(parts, X), images=_pixels(files), files=names)
    yield Picture.of(
        "Why it answers as it does",
        "Under each of these real images are its class and the next likeliest. Blue parts speak "
        "for the first, and orange ones for the second.",
        lambda ax: images.image(examples, ax, row=range(len(files))),
        height=images.height_of(len(files), shape),
    )


def _pixels(files: list[TestedFile]) -> Array:
    columns = [each.image for each in files if each.image]
    return np.concatenate([eight_bits(c.images) for c in columns if c.images is not None])
