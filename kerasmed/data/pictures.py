"""Reading PNG, JPEG, TIFF and BMP pictures at their full depth, the way a viewer shows them."""

from pathlib import Path

import numpy as np
from PIL import ExifTags, Image, ImageOps

from kerasmed.errors import InputError, naming

SUFFIXES = (".png", ".jpg", ".jpeg", ".tif", ".tiff", ".bmp")
WIDE_GREYS = ("I", "F", "I;16", "I;16L", "I;16B")  # Pillow's modes of more than 8 bits


def is_picture(path: Path) -> bool:
    return path.suffix.lower() in SUFFIXES


def picture_shape(path: Path) -> tuple[int, int]:
    """Rows and columns, from the header alone."""
    with naming(path), Image.open(path) as picture:
        if picture.format in ("TIFF", "PNG") and getattr(picture, "n_frames", 1) > 1:
            raise InputError(f"{path}: holds several pages. Save the stack as NIfTI, with its voxel size.")
        on_its_side = picture.format != "TIFF" and picture.getexif().get(ExifTags.Base.Orientation, 1) > 4
        return picture.size if on_its_side else picture.size[::-1]


def orientation_of(path: Path) -> int | None:
    """The EXIF tag that tells a viewer how to turn or mirror the stored pixels. With 1, they stay as they are."""
    with naming(path), Image.open(path) as picture:
        tag = picture.getexif().get(ExifTags.Base.Orientation)
    return tag if tag in range(1, 9) else None


def upright(pixels: np.ndarray, orientation: int | None) -> np.ndarray:
    """Turn stored pixels as an EXIF orientation says."""
    code = orientation or 1
    pixels = pixels.swapaxes(0, 1) if code > 4 else pixels
    return pixels[:: -1 if code in (3, 4, 7, 8) else 1, :: -1 if code in (2, 3, 6, 7) else 1]


def read_picture(path: Path) -> np.ndarray:
    """(rows, columns, channels): one channel if the picture is grey, however it was saved, and otherwise RGB.

    Grey keeps its stored values. Colours run from 0 to 255, with fractions where they have 16 bits.
    """
    if (deep := read_deep_colours(path)) is not None:
        colours = deep[..., :3].astype(np.float32)
        return colours[..., :1] if is_grey(colours).all() else colours / 257
    picture = opened(path)
    if picture.mode in WIDE_GREYS:
        return np.nan_to_num(np.asarray(picture, np.float32), posinf=0, neginf=0)[..., None]
    pixels = np.asarray(picture.convert("RGB"))
    return pixels[..., :1] if is_grey(pixels).all() else pixels


def read_deep_colours(path: Path) -> np.ndarray | None:
    """The RGBA of a picture with several 16-bit channels, of which Pillow keeps only the upper 8; else None."""
    picture_shape(path)
    with naming(path), Image.open(path) as picture:
        is_tiff = picture.format == "TIFF"
        if is_tiff:
            is_deep = np.max(picture.getexif().get(ExifTags.Base.BitsPerSample, 1)) > 8
        else:
            is_deep = picture.format == "PNG" and ";16" in str(picture.tile[0].args)
        if not is_deep or picture.mode in WIDE_GREYS:
            return None
        if is_tiff and picture.getexif().get(ExifTags.Base.PlanarConfiguration) == 2:
            raise InputError(f"{path}: its 16-bit colours are stored plane by plane. Save it as PNG.")
    import cv2

    with naming(path):
        pixels = cv2.imdecode(np.fromfile(path, np.uint8), cv2.IMREAD_UNCHANGED)
    if pixels is None or pixels.dtype != np.uint16 or pixels.ndim < 3:
        raise InputError(f"{path}: its 16-bit channels cannot be read. Save it again as PNG.")
    pixels = cv2.cvtColor(pixels, cv2.COLOR_BGRA2RGBA if pixels.shape[2] == 4 else cv2.COLOR_BGR2RGBA)
    return pixels if is_tiff else upright(pixels, orientation_of(path))  # OpenCV turns only a TIFF


def opened(path: Path) -> Image.Image:
    picture_shape(path)
    # Given a path, Pillow maps a TIFF into memory, and then misreads one that lies on its side.
    with naming(path), path.open("rb") as file, Image.open(file) as picture:
        return ImageOps.exif_transpose(picture)


def is_grey(pixels: np.ndarray) -> np.ndarray:
    return (pixels[..., 0] == pixels[..., 1]) & (pixels[..., 0] == pixels[..., 2])
