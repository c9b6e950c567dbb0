"""The images or documents that the user means, each with its class, and read one at a time."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, NamedTuple, Self

import numpy as np

from widemargin.base.progress import Meter
from widemargin.base.warning import warn
from widemargin.native.memory import Array
from widemargin.tables.cells.images import ImageFormat
from widemargin.tables.cells.text import counted, listed
from widemargin.tables.files import classes, idx
from widemargin.tables.files.documents import read_documents
from widemargin.tables.files.images import read_image
from widemargin.tables.files.listing import Listing, name_of


class Item(NamedTuple):
    content: Any  # pixels, or a text
    place: int  # among the collection's sources
    name: str  # of its file, if it has one of its own


@dataclass(frozen=True)
class Collection:
    name: str
    kind: Literal["image", "text"]
    sources: Sequence[Path] | Array  # the array has 8-bit images
    labels: Sequence[str] | None = None
    groups: Sequence[str] = ()
    notes: list[str] = field(default_factory=list)
    is_folder: bool = False  # or else the user chose each file, and none may be left out

    @classmethod
    def of(cls, listing: Listing, use: classes.Use | None, target: str) -> Self:
        """Without a `use`, it has every file and no labels."""
        if listing.kind == "idx":
            return cls._of_idx(listing, use)
        root, notes = listing.root, list[str]()
        kind: Any = listing.kind
        paths, labels, groups = listing.paths, None, list[str]()
        if use is not None:
            paths, labels, groups = classes.labelled(listing, use, target, notes)
        # A whole class may be of another kind, so the folders beside those in use count too.
        levels = {path.parent.parent for path in paths}
        if others := [path.name for path in listing.others if path.parent.parent in levels]:
            noun = "images" if kind == "image" else "text"
            warn(f"{root}: left out {counted(len(others), 'file')}, not {noun}: {listed(others)}.")
        return cls(str(root), kind, paths, labels, groups, notes, root.is_dir())

    @classmethod
    def _of_idx(cls, listing: Listing, use: classes.Use | None) -> Self:
        pairs, notes = defaultdict(list), []
        for path in listing.paths:
            pairs[idx.pair_name(path)].append(path)
        part = classes.part_for(pairs, use or "test") if len(pairs) > 1 else next(iter(pairs))
        if part is None:
            names = listed(paths[0].name for paths in pairs.values())
            raise ValueError(f"{listing.root} has several sets of idx files: {names}. Name one.")
        if len(pairs) > 1:
            names_ = [paths[0].name for paths in pairs.values()]
            notes.append(classes.part_note(pairs[part][0].name, names_, use or "test"))
        pixels, answers = idx.read_pair(pairs[part], needs_labels=use is not None)
        labels = None if answers is None else list(map(str, answers.tolist()))
        return cls.of_array(str(listing.root), pixels, labels, notes)

    @classmethod
    def of_array(cls, name: str, pixels: Array, labels: list[str] | None, notes: list[str]) -> Self:
        pixels = pixels[..., 0] if pixels.shape[3:] == (1,) else pixels
        if not (pixels.size and pixels.dtype == np.uint8 and pixels.shape[3:] in ((), (3,), (4,))):
            raise ValueError(
                "An array of images must be uint8, of shape (images, height, width) or (images, "
                f"height, width, 3). This one is {pixels.dtype}, of shape {pixels.shape}."
            )
        return cls(name, "image", pixels, labels, notes=notes)

    def items(self, form: ImageFormat | None, encoding: str | None, meter: Meter) -> Iterator[Item]:
        """A folder's broken files are left out, with one warning."""
        broken: dict[str, str] = {}
        for place, source in enumerate(self.sources):
            name = name_of(source) if isinstance(source, Path) else ""
            try:
                found = [read_image(source, form)] if form else read_documents(source, encoding)
            except ValueError as error:
                if not self.is_folder:
                    raise ValueError(f"{name} {error}.") from error
                broken[name], found = str(error), []
            for number, content in enumerate(found, 1):
                yield Item(content, place, name + f"#{number}" * (len(found) > 1))
            meter.advance(1 / len(self.sources))
        if not broken:
            return
        first, *rest = broken
        message = f"{first} {broken[first]}."
        if 2 * len(broken) > len(self.sources):
            raise ValueError(f"Most files in {self.name} cannot be read. For one, {message}")
        more = f" So are {counted(len(rest), 'other')} that cannot be read: " if rest else ""
        warn(
            f"{message} It is left out.{more}{listed(Path(p).name for p in rest)}{'.' * bool(rest)}"
        )
