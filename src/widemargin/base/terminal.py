"""Users' text, made safe for a terminal."""

import re

_OBEYED = re.compile(
    "[\x00-\x08\x0b-\x1f\x7f-\x9f"  # control characters, but for the tab and the line feed
    "\u061c\u200e\u200f\u2028-\u202e\u2066-\u206f"  # those that reorder or break a line
    "\ud800-\udfff]"  # the bytes of a file's name that are not text
)


def printable(text: str) -> str:
    """The text with its control and direction characters spelt out, as in `\\x1b`."""
    return _OBEYED.sub(lambda match: ascii(match[0])[1:-1], text)
