"""One patient's page as pixels, for a PACS, which shows no HTML."""

from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path

import matplotlib
import numpy as np
import pandas as pd
from matplotlib.ft2font import FT2Font
from PIL import Image, ImageDraw, ImageFont

from kerasmed.reports.sheet import WIDTH, Part, Sheet

BANNER = "RESEARCH ONLY. Made by kerasmed, which is research software, not a medical device, and gives no diagnosis."

Colour = tuple[int, int, int]
INK: Colour = (28, 36, 48)
FAINT: Colour = (77, 87, 102)
RULE: Colour = (197, 204, 214)
PAPER: Colour = (255, 255, 255)
ALERT: Colour = (253, 220, 215)

_MARGIN = 24
_FONTS = Path(matplotlib.get_data_path(), "fonts", "ttf")


def draw_pages(sheet: Sheet) -> list[np.ndarray]:
    """The findings and the images, in 8-bit RGB. Either may be seen alone, so both have the title and the warnings."""
    heading = [_text(BANNER, size=14, colour=PAPER, ground=INK), _gap(10), _text(sheet.title, size=24, bold=True)]
    for warning in sheet.warnings:
        heading += [_text(warning, ground=ALERT), _gap(4)]
    pages = [[*heading, _gap(6), _facts(sheet), *_parts(sheet.findings)], [*heading, *_parts(sheet.images)]]
    margins = ((_MARGIN, _MARGIN), (_MARGIN, _MARGIN), (0, 0))
    return [np.pad(np.vstack(blocks), margins, constant_values=255) for blocks in pages]


def _facts(sheet: Sheet) -> np.ndarray:
    """Two to a line."""
    name_width, value_width = 170, WIDTH // 2 - 170
    cells = []
    for name, value in sheet.facts.items():
        cells += [_text(name, width=name_width, colour=FAINT), _text(value, width=value_width)]
    return np.vstack([_side_by_side(cells[start : start + 4]) for start in range(0, len(cells), 4)])


def _parts(parts: Sequence[Part]) -> list[np.ndarray]:
    blocks = []
    for part in parts:
        blocks += [_gap(14), _text(part.title, size=18, bold=True), _gap(1, RULE), _gap(4)]
        if part.text:
            blocks.append(_text(part.text))
        if part.table is not None:
            blocks += [_gap(6), _table(part.table)]
        for view in part.views:
            blocks += [_gap(4), _side_by_side([view.pixels])]
            if view.caption:
                blocks.append(_text(view.caption, size=13, colour=FAINT))
    return blocks


def _table(table: pd.DataFrame) -> np.ndarray:
    width = WIDTH // len(table.columns)
    lines = []
    for number, cells in enumerate([table.columns, *table.itertuples(index=False)]):
        lines += [_side_by_side([_text(str(cell), width=width, bold=number == 0) for cell in cells]), _gap(1, RULE)]
    return np.vstack(lines)


def _side_by_side(blocks: Sequence[np.ndarray]) -> np.ndarray:
    line, left = _gap(max(map(len, blocks))), 0
    for block in blocks:
        line[: len(block), left : left + block.shape[1]] = block
        left += block.shape[1]
    return line


def _gap(height: int, colour: Colour = PAPER) -> np.ndarray:
    return np.full((height, WIDTH, 3), colour, np.uint8)


def _text(
    text: str, *, size: int = 15, bold: bool = False, width: int = WIDTH, colour: Colour = INK, ground: Colour = PAPER
) -> np.ndarray:
    """As tall as its lines need."""
    text, file = _drawable(" ".join(text.split()), _FONTS / ("DejaVuSans-Bold.ttf" if bold else "DejaVuSans.ttf"))
    font = _font(file, size)
    inset = 0 if ground == PAPER else 6
    lines = _wrapped(text, font, width - 2 * inset - 8)

    line_height = round(1.45 * size)
    image = Image.new("RGB", (width, len(lines) * line_height + inset), ground)
    draw = ImageDraw.Draw(image)
    for number, line in enumerate(lines):
        draw.text((inset, inset / 2 + (number + 0.5) * line_height), line, colour, font, anchor="lm")
    return np.asarray(image)


def _wrapped(text: str, font: ImageFont.FreeTypeFont, width: int) -> list[str]:
    """Lines end between words, or within one that is too long for a line, as an identifier may be."""
    lines = [""]
    for word in text.split():
        if lines[-1] and font.getlength(f"{lines[-1]} {word}") <= width:
            lines[-1] += f" {word}"
            continue
        if lines[-1]:
            lines.append("")
        for letter in word:
            if font.getlength(lines[-1] + letter) > width:
                lines.append("")
            lines[-1] += letter
    return lines


def _drawable(text: str, usual: Path) -> tuple[str, Path]:
    """The text and a font for it. A letter that no font has becomes its code, since empty boxes all look alike."""
    letters = set(map(ord, text))
    if letters <= _letters_in(usual):
        return text, usual
    if other := _system_font(frozenset(letters)):
        return text, other
    return "".join(each if ord(each) in _letters_in(usual) else f"[U+{ord(each):04X}]" for each in text), usual


@cache
def _system_font(letters: frozenset[int]) -> Path | None:
    from matplotlib.font_manager import findSystemFonts  # slow, and seldom needed

    for file in sorted(map(Path, findSystemFonts())):
        with suppress(OSError, RuntimeError):  # damaged, or made of bitmaps
            # LastResort has a box for every letter.
            if "LastResort" not in file.name and letters <= _letters_in(file) and _font(file, 15):
                return file
    return None


@cache
def _letters_in(file: Path) -> frozenset[int]:
    return frozenset(FT2Font(str(file)).get_charmap())


@cache
def _font(file: Path, size: int) -> ImageFont.FreeTypeFont:
    return ImageFont.truetype(file, size)
