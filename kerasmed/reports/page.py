"""One self-contained HTML page."""

from collections.abc import Sequence

from jinja2 import Environment, PackageLoader

from kerasmed.reports.results import Section

TEMPLATES = Environment(loader=PackageLoader("kerasmed", "reports"), autoescape=True, trim_blocks=True)


def render(title: str, sections: Sequence[Section], *, simulated: bool, warnings: Sequence[str] = ()) -> str:
    template = TEMPLATES.get_template("page.html")
    return template.render(title=title, sections=sections, simulated=simulated, warnings=warnings)
