"""A file's labels matched with a model's classes."""

import numpy as np

from widemargin.base.warning import warn
from widemargin.native.memory import Array
from widemargin.tables.cells.text import listed
from widemargin.tables.targets import Target, places_among

_MOST_NAMED = 100  # a wrong --target could have a new label in every row


class Answers:
    """Gathers the labels that the model never saw over a file's chunks, to name them once."""

    def __init__(self, classes: Array) -> None:
        self._classes, self._rows, self._left_out, self._source = classes, 0, 0, ""
        self.unseen: set[str] = set()
        self.respelt: dict[str, object] = {}

    def places(self, target: Target) -> Array:
        """Each row's place among the classes, or -1."""
        places, codes = target.places_among(self._classes), target.words.values
        strangers = np.unique(codes[places < 0])
        labels = [target.words.levels[code] for code in strangers]
        # Files in the style of C4.5 end each row, and so its label, with a full stop.
        stems = np.array([str(name).removesuffix(".") for name in self._classes.tolist()], object)
        found = places_among(stems, [label.removesuffix(".") for label in labels])
        if len(set(stems)) < len(stems):
            found = [-1] * len(labels)
        for code, label, place in zip(strangers, labels, found, strict=True):
            if place >= 0:
                places[codes == code], self.respelt[label] = place, self._classes.tolist()[place]
            elif len(self.unseen) < _MOST_NAMED:
                self.unseen.add(label)
        self._rows, self._source = self._rows + len(places), target.places.source
        self._left_out += int((places < 0).sum())
        return places

    def report(self) -> None:
        mismatch = (
            f"labels that the model never saw ({listed(sorted(self.unseen))}); "
            f"it knows {listed(self._classes)}"
        )
        if self._left_out == self._rows:
            raise ValueError(f"{self._source} has only {mismatch}.")
        if self.respelt:
            warn(
                f"The model never saw the labels {listed(self.respelt)}. They differ from "
                f"{listed(map(str, self.respelt.values()))} only by a full stop, and are scored "
                "as those."
            )
        if self.unseen:
            count = f"{self._left_out:,} of {self._rows:,} rows"
            warn(f"{count} count as errors, as they have {mismatch}.")
