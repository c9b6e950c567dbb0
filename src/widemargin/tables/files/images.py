"""Image files as pixels of one size, by Pillow."""

import contextlib
import math
from collections.abc import Iterator, Sequence
from hashlib import blake2b
from pathlib import Path
from typing import IO

import numpy as np
from PIL import ExifTags, Image, ImageOps, ImageStat, UnidentifiedImageError

from widemargin.base.warning import catch_warnings
from widemargin.native.memory import Array
from widemargin.tables.cells.images import LEVEL, MOST_PIXELS, ImageFormat, Pixels
from widemargin.tables.grids import limits

# Pillow knows many more, and for some it starts another program.
_FORMATS = "PNG", "JPEG", "GIF", "BMP", "TIFF", "WEBP", "PPM", "JPEG2000", "AVIF"
_WHITE = 255 * LEVEL
_LIGHT = 200  # the brightness from which ink would be lost on white
_FEWEST_PIXELS, _SIZES_SAMPLED = 16 * 16, 200
_TURNED = 5, 6, 7, 8  # EXIF's orientations that swap the sides

Source = Path | Array  # a file, or 8-bit pixels


@contextlib.contextmanager
def _opened(source: Source | IO[bytes]) -> Iterator[Image.Image]:
    """Raises ValueError, with words that follow the file's name."""
    Image.init()
    formats = [name for name in _FORMATS if name in Image.OPEN]
    try:
        # The warnings are of odd metadata, and of large sizes that are within the limit.
        with catch_warnings(action="ignore"), contextlib.ExitStack() as stack:
            if isinstance(source, np.ndarray):
                yield Image.fromarray(source)
                return
            # Given a path, Pillow maps a plain TIFF file into memory, and garbles a turned one.
            stream = stack.enter_context(source.open("rb")) if isinstance(source, Path) else source
            yield stack.enter_context(Image.open(stream, formats=formats))
    except UnidentifiedImageError:
        raise ValueError(f"is damaged, or in none of the formats {', '.join(formats)}") from None
    except Image.DecompressionBombError:
        most = 2 * (Image.MAX_IMAGE_PIXELS or 0)
        raise ValueError(f"has more than the limit of {most:,} pixels") from None
    except Exception as error:  # Pillow's decoders raise errors of many types
        raise ValueError(f"cannot be read ({getattr(error, 'strerror', 0) or error})") from error


def is_image(stream: IO[bytes]) -> bool:
    with contextlib.suppress(ValueError), _opened(stream):
        return True
    return False


def format_for(sources: Sequence[Source] | Array) -> ImageFormat:
    """In colour, at the images' usual size. That is reduced if they are large, or very many."""
    sizes = []
    for source in sources[:: 1 + len(sources) // _SIZES_SAMPLED]:
        with contextlib.suppress(ValueError), _opened(source) as image:
            # Pillow gives a TIFF file's size as it is after turning.
            turn = image.format != "TIFF" and image.getexif().get(ExifTags.Base.Orientation)
            sizes.append(image.size[::-1] if turn in _TURNED else image.size)
    width, height = np.quantile(sizes or [(1, 1)], 0.5, axis=0, method="higher").tolist()
    room = limits.LIMITS.whole_bytes // (len(sources) * 3 * np.dtype(np.uint16).itemsize)
    if room < min(width * height, _FEWEST_PIXELS):
        raise ValueError(f"{len(sources):,} images are past the limit of what can be held at once.")
    most = min(room, MOST_PIXELS)
    factor = min(math.sqrt(most / (width * height)), 1)
    width = min(max(round(width * factor), 1), most)
    return ImageFormat(width, min(max(round(height * factor), 1), most // width), "RGB")


def read_image(source: Source, form: ImageFormat) -> Pixels:
    """Upright, opaque and stretched to the size. A grey image keeps its one channel."""
    size = form.width, form.height
    if isinstance(source, np.ndarray) and source.shape == size[::-1]:  # far quicker
        return source[..., None] * np.uint16(LEVEL)
    with _opened(source) as image:
        image.draft(None, (4 * max(size),) * 2)  # a large JPEG is then decoded at a small size
        ImageOps.exif_transpose(image, in_place=True)
        is_deep = image.mode.startswith(("I", "F"))
        plain = _deep(image) if is_deep else _opaque(image)
        if plain.mode == "RGB" and form.mode == "L":
            plain = plain.convert("L")
        pixels = np.asarray(plain.resize(size, Image.Resampling.BICUBIC, reducing_gap=3))
    if is_deep:
        return np.atleast_3d(pixels.clip(0, _WHITE).round().astype(np.uint16))
    pixels = np.atleast_3d(pixels).astype(np.uint16) * LEVEL
    return pixels[..., :1].copy() if (pixels == pixels[..., :1]).all() else pixels


def _deep(image: Image.Image) -> Image.Image:
    """More than 8 bits, which `convert` would cut off at 255 and not rescale."""
    values = np.nan_to_num(np.asarray(image, np.float32), posinf=0, neginf=0)
    low, high = min(float(values.min()), 0), float(values.max())
    whites = (1, 255, _WHITE) if image.mode == "F" else (_WHITE,)
    white = next((each for each in whites if high <= each), high)
    return Image.fromarray((values - low) * np.float32(_WHITE / (white - low)))


def _opaque(image: Image.Image) -> Image.Image:
    """On white, or on black if it has only light ink."""
    if not image.has_transparency_data:
        return image if image.mode in ("L", "RGB") else image.convert("RGB")
    image = image.convert("RGBA")
    opacity = image.getchannel("A")
    darkest, lightest = ImageStat.Stat(image.convert("L"), opacity).extrema[0]
    paper = Image.new("RGB", image.size, "black" if lightest >= darkest > _LIGHT else "white")
    paper.paste(image, mask=opacity)
    return paper


def stacked(images: Sequence[Pixels], channels: int | None) -> tuple[Array, Pixels]:
    """Each image's place among the different ones, and those. By default, grey if all are."""
    places: dict[bytes, int] = {}
    digests = (blake2b(each.tobytes()).digest() for each in images)
    codes = np.array([places.setdefault(digest, len(places)) for digest in digests])
    channels = channels or max(each.shape[2] for each in images)
    found = np.empty((len(places), *images[0].shape[:2], channels), np.uint16)
    for code, each in zip(codes, images, strict=True):
        found[code] = each
    return codes, found
