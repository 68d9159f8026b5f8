"""Decoding a picture file into upright, opaque, 8-bit RGB."""

import os
import warnings
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps, ImageStat, UnidentifiedImageError

from gdeep.errors import InputError

# Pillow's other readers include one that runs Ghostscript.
_FORMATS = ("JPEG", "PNG", "WEBP", "AVIF", "TIFF", "BMP", "GIF", "PPM")


def open_picture(path: str | os.PathLike[str], side: int) -> Image.Image:
    """Return the picture as a viewer shows it; a large one shrinks to ``side`` pixels or more."""
    if not isinstance(path, str | os.PathLike):
        raise InputError(f"expected the path of a picture but got a {type(path).__name__}")
    try:
        # Pillow refuses over 179 megapixels before decoding, and warns at half of that, which
        # phones exceed.
        with (
            warnings.catch_warnings(action="ignore", category=Image.DecompressionBombWarning),
            Image.open(Path(path).expanduser(), formats=_FORMATS) as file,
        ):
            factor = max(1, max(file.size) // side)
            file.draft(None, (max(1, file.width // factor), max(1, file.height // factor)))
            ImageOps.exif_transpose(file, in_place=True)
            picture = _to_eight_bits(file)
    except UnidentifiedImageError as error:
        raise InputError(
            f"{path} is empty, or not a picture in one of {', '.join(_FORMATS)}; "
            "export it as JPEG (HEIC and PDF need that)"
        ) from error
    except Image.DecompressionBombError as error:
        raise InputError(f"{path} is too large; crop or shrink it. {error}") from error
    except (OSError, ValueError, SyntaxError, EOFError, RuntimeError) as error:
        cause = getattr(error, "strerror", None) or error
        raise InputError(f"cannot read {path}: {cause}; give a whole picture file") from error
    if (factor := max(picture.size) // side) > 1:
        picture = picture.reduce(factor)
    return _flatten(picture) if picture.mode == "RGBA" else picture


def _to_eight_bits(picture: Image.Image) -> Image.Image:
    if picture.mode.startswith(("I", "F")):
        # Pillow would clip these at 255. Cameras use 10 to 16 of the bits, so the brightest
        # pixel sets the scale.
        levels = np.nan_to_num(np.asarray(picture, np.float32), posinf=0).clip(min=0)
        levels *= 255 / (levels.max() or 1)
        picture = Image.fromarray(levels.round().astype(np.uint8))
    mode = "RGBA" if picture.has_transparency_data else "RGB"
    return picture if picture.mode == mode else picture.convert(mode)  # which would copy it


def _flatten(picture: Image.Image) -> Image.Image:
    """Fill transparent parts: with the paper's colour, or against the ink if there is no paper."""
    alpha = picture.getchannel("A")
    opacity = np.asarray(alpha)
    visible = Image.fromarray(opacity > opacity.max() // 2)
    box = visible.getbbox()
    if box is None:
        return Image.new("RGB", picture.size)
    gray = ImageStat.Stat(picture.convert("L"), visible)
    darkest, lightest = gray.extrema[0]
    is_sheet = gray.count[0] > 0.7 * (box[2] - box[0]) * (box[3] - box[1])
    if is_sheet and lightest - darkest > 32:
        colour = tuple(ImageStat.Stat(picture, visible).median[:3])
    else:
        colour = (255, 255, 255) if gray.mean[0] < 128 else (0, 0, 0)
    page = Image.new("RGB", picture.size, colour)
    page.paste(picture, mask=alpha)
    return page
