"""The one size and mode to which a model's images are brought."""

from dataclasses import dataclass
from typing import Literal, Self

import numpy as np
from numpy.typing import NDArray

from widemargin.base.plain_data import require

# Of shape (images, height, width, channels). Sixteen bits keep the tones of a dark X-ray apart.
Pixels = NDArray[np.uint16]
LEVEL = 257  # one step of an 8-bit image
MOST_PIXELS = 64 * 64  # more would not change the few cells that they are averaged into


@dataclass(frozen=True)
class ImageFormat:
    width: int
    height: int
    mode: Literal["L", "RGB"]  # Pillow's names for grey and colour

    def __post_init__(self) -> None:
        is_sound = self.width > 0 and 0 < self.width * self.height <= MOST_PIXELS
        require(is_sound, "its images' size is out of range")

    @classmethod
    def of(cls, images: Pixels) -> Self:
        _, height, width, channels = images.shape
        return cls(width, height, "L" if channels == 1 else "RGB")

    @property
    def shape(self) -> tuple[int, int, int]:
        return self.height, self.width, 1 if self.mode == "L" else 3

    def __str__(self) -> str:
        return f"{self.width} x {self.height} {'grey' if self.mode == 'L' else 'colour'} pixels"


def eight_bits(images: Pixels) -> NDArray[np.uint8]:
    """For display. Grey images lose their last axis."""
    rounded = (images / np.float32(LEVEL)).round().astype(np.uint8)
    return rounded[..., 0] if rounded.shape[-1] == 1 else rounded
