"""One patient's page, as plain data that can be written as HTML or drawn as pixels."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from kerasmed.reports.page import TEMPLATES
from kerasmed.reports.pictures import photo

WIDTH = 960  # pixels, of every view


@dataclass(frozen=True)
class View:
    pixels: np.ndarray  # 8-bit RGB
    caption: str = ""
    is_drawing: bool = False  # lines and lettering, which JPEG would smear


@dataclass(frozen=True)
class Part:
    title: str
    text: str = ""
    table: pd.DataFrame | None = None
    views: Sequence[View] = ()


@dataclass(frozen=True)
class Sheet:
    title: str
    facts: Mapping[str, str]  # which scan this is
    warnings: Sequence[str]  # the reasons for review
    findings: Sequence[Part]  # on the first printed page, above the reader's signature
    images: Sequence[Part]  # on the second

    def as_html(self) -> str:
        return TEMPLATES.get_template("sheet.html").render(sheet=self, uri_of=_uri_of)


def _uri_of(view: View) -> str:
    return photo(view.pixels, kind="png" if view.is_drawing else "jpeg").uri
