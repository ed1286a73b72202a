"""The look of a chart inside a page."""

import io

from markupsafe import Markup
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure

INK = "#858b96"  # readable on the light theme and the dark one

_COLOURS = ("#3f74e8", "#e08a00", "#1fa37a", "#d45c9e", "#8a63d2", "#2aa7c9", "#9a8f2e")
_MARKERS = (("o", "●"), ("s", "■"), ("^", "▲"), ("D", "◆"), ("v", "▼"), ("*", "★"))


def series_style(index: int) -> tuple[str, str, str]:
    """A colour, a marker, and that marker as a character for a legend. The shape serves where colour does not."""
    return _COLOURS[index % len(_COLOURS)], *_MARKERS[index % len(_MARKERS)]


def style_axes(axes: Axes, title: str, x_label: str) -> None:
    axes.set_title(title, color=INK, loc="left", fontweight="bold", fontsize=11, parse_math=False)
    axes.set_xlabel(x_label, color=INK)
    axes.tick_params(colors=INK, length=0)
    axes.spines[:].set_visible(False)
    axes.grid(color=INK, alpha=0.2)


def as_svg(figure: Figure) -> Markup:
    drawing = io.StringIO()
    with rc_context({"svg.hashsalt": "disco"}):  # the same figures give the same page
        figure.savefig(drawing, format="svg", transparent=True, metadata={"Date": None})
    return Markup("<svg" + drawing.getvalue().partition("<svg")[2])
