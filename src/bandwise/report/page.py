"""Self-contained HTML pages, built from sections of text, tables and pictures."""

from __future__ import annotations

import base64
import functools
import io
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, ParamSpec, TypeVar

import pandas as pd

from bandwise import __version__
from bandwise.io.writing import write_bytes

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")

STYLE: dict[Any, Any] = {
    "text.parse_math": False,  # a $ in a label is no formula
    "text.usetex": False,
    "svg.fonttype": "none",  # the browser draws the text, in any script
    "svg.hashsalt": "bandwise",
    "font.size": 9.5,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": "#6b7280",
    "legend.frameon": False,
    "figure.constrained_layout.use": True,
}


def styled(draw: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """Run a function that makes or saves a figure in the reports' style. Every such function needs it."""

    @functools.wraps(draw)
    def in_style(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
        import matplotlib

        with matplotlib.rc_context(STYLE), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph .* missing from font|Matplotlib currently does not")
            warnings.filterwarnings("ignore", "constrained_layout not applied")
            return draw(*args, **kwargs)

    return in_style


@styled
def figure_bytes(figure: Figure, kind: str = "svg") -> bytes:
    import matplotlib

    # While a figure has a layout engine, savefig draws it twice.
    if engine := figure.get_layout_engine():
        engine.execute(figure)
    with matplotlib.rc_context({"figure.constrained_layout.use": False, "figure.autolayout": False}):
        figure.set_layout_engine(None)
    buffer = io.BytesIO()
    figure.savefig(buffer, format=kind, dpi=150, metadata={"Date": None} if kind == "svg" else None)
    return buffer.getvalue()


def save_figure(figure: Figure, path: Path) -> None:
    write_bytes(path, figure_bytes(figure, path.suffix[1:].lower()))


@dataclass(frozen=True)
class Picture:
    content: bytes
    caption: str
    kind: str = "svg"  # or png

    @classmethod
    def of(cls, figure: Figure, caption: str) -> Picture:
        return cls(figure_bytes(figure), caption)

    @property
    def uri(self) -> str:
        media = "svg+xml" if self.kind == "svg" else self.kind
        return f"data:image/{media};base64,{base64.b64encode(self.content).decode()}"


@dataclass(frozen=True, eq=False)
class Table:
    """A frame without its index. Fractions in the `percent` columns show as percentages."""

    frame: pd.DataFrame
    percent: Sequence[str] = ()

    def rows(self) -> list[list[tuple[str, bool]]]:
        """Each cell's text, and whether it is a number."""
        names = list(self.frame.columns)
        return [
            [
                (_cell(value, name in self.percent), not isinstance(value, str))
                for name, value in zip(names, row, strict=True)
            ]
            for row in self.frame.itertuples(index=False)
        ]

    def headings(self) -> list[tuple[str, bool]]:
        return [(str(name), pd.api.types.is_numeric_dtype(kind)) for name, kind in self.frame.dtypes.items()]


def _cell(value: Any, percent: bool) -> str:
    if isinstance(value, str):
        return value
    if pd.isna(value):
        return "–"
    if percent:
        return f"{value:.1%}"
    return (
        f"{value:,}"
        if pd.api.types.is_integer(value)
        else f"{value:.4g}"
        if pd.api.types.is_float(value)
        else str(value)
    )


@dataclass(frozen=True)
class Code:
    text: str


@dataclass(frozen=True)
class Tiles:
    """Headline figures side by side: (figure, name, small print)."""

    items: Sequence[tuple[str, str, str]]


# A str is a paragraph, and a list of them is a bulleted list.
Block = str | list[str] | Picture | Table | Code | Tiles


@dataclass(frozen=True)
class Section:
    title: str
    blocks: Sequence[Block] = field(default_factory=list)


def verdict_section(blocks: Sequence[Block], notes: list[str]) -> Section:
    """A report's opening, which ends with the notes that the job gave."""
    return Section("Verdict", [*blocks, "Notes:", notes] if notes else blocks)


def render_page(title: str, sections: Sequence[Section]) -> str:
    """The first section is set apart as the verdict. All text is escaped."""
    import jinja2

    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("bandwise.report"), autoescape=True, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters["kind"] = lambda block: type(block).__name__
    page = environment.get_template("page.html").render(title=title, sections=sections, version=__version__)
    return page.encode(errors="replace").decode()  # a file name need not be valid Unicode
