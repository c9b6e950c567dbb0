"""What a page is made of. All its strings are plain text, which `page.html` escapes."""

import base64
import io
import math
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import ClassVar, NamedTuple, TypeAlias

from matplotlib import style
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from widemargin.base.warning import catch_warnings
from widemargin.formats.predictions import time_texts
from widemargin.native.memory import Array
from widemargin.native.threads import SharedHold
from widemargin.tasks.table.wording import percent as percent

# In inches. At this width a picture's text is as legible on a phone as in half of a wide page.
_NARROW, _WIDE = 4.3, 9.2
_STYLE = {
    "font.size": 10.5,
    "font.sans-serif": ["DejaVu Sans", "Verdana", "Arial"],
    "svg.fonttype": "none",  # the browser draws the text, so every script has its letters
    "svg.hashsalt": "widemargin",  # so that one model always gives one page
    "axes.edgecolor": "#777777",
    "legend.framealpha": 0.9,
}
_NO_METADATA = dict.fromkeys(("Creator", "Date", "Format", "Type"))


class Card(NamedTuple):
    figure: str
    name: str
    meaning: str


@dataclass(frozen=True)
class TextTable:
    """Without `heads`, each row is a name and a fact."""

    TAG: ClassVar[str] = "table"
    rows: Sequence[Sequence[str]]
    heads: Sequence[str] = ()
    figures: tuple[int, ...] = ()  # the columns that are set to the right
    caption: str = ""
    chosen: int | None = None  # a row that stands out


@dataclass(frozen=True)
class Picture:
    TAG: ClassVar[str] = "picture"
    title: str
    caption: str
    narrow: str  # a data URL
    wide: str | None  # if it spans the page, where there is room

    @classmethod
    def of(
        cls,
        title: str,
        caption: str,
        draw: Callable[[Axes], object],
        *,
        height: float = 3.4,
        is_wide: bool = False,
    ) -> "Picture":
        wide = _image(draw, _WIDE, height) if is_wide else None
        return cls(title, caption, _image(draw, _NARROW, height), wide)


Block: TypeAlias = str | TextTable | Picture  # a string is a paragraph


class Section(NamedTuple):
    title: str
    blocks: Sequence[Block]  # without any, the section is left out


@dataclass(frozen=True)
class Page:
    title: str
    verdict: str
    cards: Sequence[Card]
    sections: Sequence[Section]
    cautions: Sequence[str] = field(default_factory=list)


# Matplotlib's settings are process-wide, and two threads could leave ours in place.
_styled = SharedHold(lambda: style.context(["default", _STYLE]))


def _image(draw: Callable[[Axes], object], width: float, height: float) -> str:
    content = io.BytesIO()
    with _styled(), catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        figure = Figure((width, height), layout="constrained")
        ax = figure.add_subplot()
        ax.spines[["top", "right"]].set_visible(False)
        draw(ax)
        figure.savefig(content, format="svg", metadata=_NO_METADATA)
    return "data:image/svg+xml;base64," + base64.b64encode(content.getvalue()).decode()


def beside(error: float) -> Callable[[float], str]:
    """Writes values to the digits that mean something, given the usual size of their error."""
    if not 1e-9 < error < 1e12:
        return lambda value: f"{value:.7g}"
    decimals = max(2 - math.floor(math.log10(error)), 0)
    return lambda value: f"{value:z,.{decimals}f}"


def moments(times: Array) -> list[str]:
    """Without seconds, if there are none."""
    texts = list(map(str, time_texts(times)))
    is_round = all(text.count(":") == 2 and text.endswith(":00") for text in texts)
    return [text.removesuffix(":00") for text in texts] if is_round else texts


def named(text: object, longest: int = 60) -> str:
    """A user's name or label, set off within a sentence."""
    text = str(text)
    return f"“{text if len(text) <= longest else text[: longest - 1] + '…'}”"


def joined(parts: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(parts[:-1]), *parts[-1:]]))
