"""Reading PNG, JPEG, TIFF and BMP pictures, and their masks, the way a viewer shows them."""

from pathlib import Path

import numpy as np
from PIL import ExifTags, Image, ImageOps

from kerasmed.errors import InputError, naming
from kerasmed.files import whole

SUFFIXES = (".png", ".jpg", ".jpeg", ".tif", ".tiff", ".bmp")
COLOUR = 1 << 24  # a mask's colour is the label COLOUR + 0xRRGGBB
MOST_SHADES = 64  # a mask with more has soft edges, or is no mask

_WIDE_GREYS = ("I", "F", "I;16", "I;16L", "I;16B")


def is_picture(path: Path) -> bool:
    return path.suffix.lower() in SUFFIXES


def picture_shape(path: Path) -> tuple[int, int]:
    """Rows and columns, from the header alone."""
    with naming(path), Image.open(path) as picture:
        if picture.format == "TIFF" and getattr(picture, "n_frames", 1) > 1:
            raise InputError(f"{path}: holds several pages. Save the stack as NIfTI, with its voxel size.")
        on_its_side = picture.format != "TIFF" and picture.getexif().get(ExifTags.Base.Orientation, 1) > 4
        return picture.size if on_its_side else picture.size[::-1]


def read_picture(path: Path) -> np.ndarray:
    """(rows, columns, channels): one channel if the picture is grey, however it was saved, and otherwise RGB."""
    picture = _opened(path)
    if picture.mode in _WIDE_GREYS:
        return np.nan_to_num(np.asarray(picture, np.float32), posinf=0, neginf=0)[..., None]
    pixels = np.asarray(picture.convert("RGB"))
    return pixels[..., :1] if _is_grey(pixels).all() else pixels


def read_picture_mask(path: Path) -> np.ndarray:
    """(rows, columns) of labels: grey values, the indices of a palette of colours, or the colours themselves."""
    picture = _opened(path)
    if picture.mode in _WIDE_GREYS:
        return np.asarray(picture)
    pixels = np.asarray(picture.convert("RGBA"), np.int32)
    colours, opacity = pixels[..., :3], pixels[..., 3]
    grey = _is_grey(colours)
    if picture.mode == "P" and not (grey.all() and colours.any()):
        return np.asarray(picture)
    labels = np.where(grey, colours[..., 0], COLOUR + colours @ [1 << 16, 1 << 8, 1])
    labels = np.where(opacity > 0, labels, 0) if labels.any() or opacity.all() else opacity
    if path.suffix.lower() not in (".jpg", ".jpeg") and len(np.unique(labels)) <= MOST_SHADES:
        return labels
    shade = colours.min(axis=2)
    bright, unclear = shade > 127, (colours.max(axis=2) > 63) & (shade < 192)
    if unclear.sum() > bright.sum() / 4:
        raise InputError(f"{path}: its shades are not labels, nor black and white. Save the mask as PNG, unsmoothed.")
    return bright * 255


def write_picture_mask(path: Path, labels: np.ndarray) -> None:
    """Write (rows, columns) of labels so that `read_picture_mask` reads them back."""
    if labels.max() >= COLOUR:
        colours = labels[..., None] >> np.array([16, 8, 0]) & 255
        pixels = np.where(labels[..., None] >= COLOUR, colours, labels[..., None]).astype(np.uint8)
    else:
        pixels = labels.astype(np.uint8 if labels.max() < 256 else np.uint16)
    with whole(path) as draft:
        Image.fromarray(pixels).save(draft)


def _opened(path: Path) -> Image.Image:
    picture_shape(path)
    # Given a path, Pillow maps a TIFF into memory, and then misreads one that lies on its side.
    with naming(path), path.open("rb") as file, Image.open(file) as picture:
        return ImageOps.exif_transpose(picture)


def _is_grey(pixels: np.ndarray) -> np.ndarray:
    return (pixels[..., 0] == pixels[..., 1]) & (pixels[..., 0] == pixels[..., 2])
