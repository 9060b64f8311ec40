"""Showing a report in a notebook."""

import html
from pathlib import Path


class Page(type(Path())):  # type: ignore[misc]  # `Path` itself can be subclassed only from Python 3.12
    """The path of an HTML page, which a notebook shows as the page."""

    def _repr_html_(self) -> str | None:
        if self.suffix != ".html" or not self.is_file():
            return None
        # In a frame, so that the page's styles and the notebook's leave each other alone.
        content = html.escape(self.read_text(encoding="utf-8"))
        return f'<iframe srcdoc="{content}" style="width: 100%; height: 48em; border: 0; background: white"></iframe>'
