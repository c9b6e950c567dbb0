"""What `terms_of` does to each character, as tables that a graph can look up."""

import functools
import itertools
import re
import sys
import unicodedata
from collections.abc import Collection, Iterator

from widemargin.tables.cells.terms import IN_A_WORD, folded
from widemargin.tables.cells.text import tidy

_HANGUL = "\uac00", "\ud7a3"  # its 11,172 syllables
_HALF_WIDTH_KANA, _VOICING = range(0xFF66, 0xFF9E), "\uff9e\uff9f"


@functools.cache
def _everything() -> str:
    """Every character but the surrogates."""
    return "".join(map(chr, itertools.chain(range(0xD800), range(0xE000, sys.maxunicode + 1))))


def word_pattern() -> str:
    """For a character that may be part of a word. RE2's own classes differ from Python's."""
    runs = re.findall(f"(?:{IN_A_WORD})+", _everything())
    return "[" + "".join(f"\\x{{{ord(run[0]):x}}}-\\x{{{ord(run[-1]):x}}}" for run in runs) + "]"


def space_pattern() -> str:
    return "[" + "".join(f"\\x{{{ord(c):x}}}" for c in re.findall(r"\s", _everything())) + "]"


def readings(alphabet: Collection[str]) -> dict[str, str]:
    """What each piece of a text becomes. A piece is a character, or several that join as one.

    A character that is not listed stays as it is, and is in no term.
    """
    marked = re.findall(r"[\s\d.,\0]", _everything())
    pieces = [*alphabet, *marked, *_changed(), *_joining(alphabet)]
    return {piece: folded(tidy(piece) or " ") for piece in pieces}


@functools.cache
def _changed() -> list[str]:
    return [each for each in _everything() if folded(each) != each]


def _joining(alphabet: Collection[str]) -> Iterator[str]:
    """The ways to write an accented letter as a letter and marks, as some systems do."""
    syllables = [each for each in alphabet if _HANGUL[0] <= each <= _HANGUL[1]]
    for letter in (*filter(unicodedata.decomposition, _everything()), *syllables):
        base, *marks = list(unicodedata.normalize("NFD", letter))
        for order, cut in itertools.product(itertools.permutations(marks), range(len(marks))):
            piece = unicodedata.normalize("NFC", base + "".join(order[:cut])) + "".join(order[cut:])
            if unicodedata.normalize("NFC", piece) == letter:
                yield piece
    for code, mark in itertools.product(_HALF_WIDTH_KANA, _VOICING):
        yield chr(code) + mark
