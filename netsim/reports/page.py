"""The parts of a report, and the page that they make."""

import base64
import html
import io
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import jinja2
import matplotlib.style
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from netsim.base.files import PathLike
from netsim.plots.style import SIZE
from netsim.trace.folders import REPORT_FILE

_LEGEND_ROOM = 0.5  # inches
# Text is left to the browser, which has fonts for any name. The salt makes a page repeatable.
_SVG = {"svg.fonttype": "none", "svg.hashsalt": "netsim"}


class Tile(NamedTuple):
    """A figure to take in at a glance."""

    value: str
    name: str
    note: str = ""


class Chart(NamedTuple):
    """A plot, which `draw` puts on the axes that it is given."""

    title: str
    caption: str
    draw: Callable[[Axes], object]

    def address(self) -> str:
        """Draw the plot as SVG, inside a data address."""
        with matplotlib.style.context(["default", _SVG]), warnings.catch_warnings():
            warnings.filterwarnings(
                "ignore", "Glyph .* missing from|.* does not support .* natively"
            )
            figure, file = Figure(SIZE, layout="constrained"), io.BytesIO()
            self.draw(ax := figure.add_subplot())
            if legend := ax.get_legend():  # a tall one above the plot must not squeeze it
                overhang = (legend.get_window_extent().y1 - ax.bbox.y1) / figure.dpi
                figure.set_figheight(SIZE[1] + max(0, overhang - _LEGEND_ROOM))
            figure.savefig(file, format="svg", metadata={"Date": None})
        return f"data:image/svg+xml;base64,{base64.b64encode(file.getvalue()).decode()}"


class Table(NamedTuple):
    """Rows of text."""

    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    note: str = ""


class Section(NamedTuple):
    """One topic of a report."""

    title: str
    text: str = ""
    charts: Sequence[Chart] = ()
    table: Table | None = None


@dataclass(repr=False)
class Report:
    """A page that needs no other file. A notebook shows it in place.

    `headline` is the finding, and `lede` the sentences that back it. `path` is where the page was
    last saved.
    """

    subject: str
    headline: str
    lede: str
    tiles: list[Tile] = field(default_factory=list)
    sections: list[Section] = field(default_factory=list)
    facts: dict[str, str] = field(default_factory=dict)
    path: Path | None = None

    @cached_property
    def html(self) -> str:
        """The whole page."""
        pages = jinja2.Environment(
            loader=jinja2.PackageLoader("netsim.reports", "."),
            autoescape=True,
            trim_blocks=True,
            lstrip_blocks=True,
        )
        return pages.get_template("page.html").render(report=self)

    def save(self, path: PathLike, *, overwrite: bool = False) -> None:
        """Write the page. Any file but an earlier report is replaced only with `overwrite`."""
        with REPORT_FILE.writing(path, overwrite) as draft:
            draft.write_text(self.html, encoding="utf-8")
        self.path = Path(path)

    def __repr__(self) -> str:
        return f"<Report: {self.headline}>"

    def _repr_html_(self) -> str:
        style = "width: 100%; height: 80vh; border: 0"
        return f'<iframe sandbox style="{style}" srcdoc="{html.escape(self.html)}"></iframe>'
