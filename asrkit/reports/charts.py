"""Learning curves and the forest plot. As inline SVG they take the page's own ink, light or dark."""

import io
from collections.abc import Sequence
from typing import Any

import matplotlib
import numpy as np
from markupsafe import Markup
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import PercentFormatter

from asrkit.reports.folder import RunView
from asrkit.reports.notes import Summary
from asrkit.reports.tables import signed

INK = "#1c2430"
COLOURS = ("#8a94a3", "#2f7fe0", "#e8821a", "#19a37c", "#d6559b", "#8f6be8", "#b8a000", "#20aec7", "#d9534a")
VERDICT_COLOURS = {"better": "#19a37c", "worse": "#d9534a"}
DASHES: dict[str, Any] = {"gates": "solid", "output": "dashed", "recurrent": "dotted"}

_STYLE: Any = {
    **dict.fromkeys(["text.color", "axes.labelcolor", "axes.edgecolor", "xtick.color", "ytick.color"], INK),
    **dict.fromkeys(["axes.spines.top", "axes.spines.right", "axes.spines.left", "legend.frameon"], False),
    "text.parse_math": False,  # a $ in a name is a $
    "font.size": 9,
    "axes.grid": True,
    "axes.linewidth": 0.5,
    "axes.titlelocation": "left",
    "axes.titlesize": 10,
    "axes.titleweight": "bold",
    "grid.color": INK,
    "grid.alpha": 0.1,
    "xtick.major.size": 0,
    "ytick.major.size": 0,
    "xtick.major.pad": 7,
    "svg.fonttype": "none",
    "svg.hashsalt": "asrkit",  # the same page from the same files
    "pdf.fonttype": 42,  # publishers refuse Type 3
}
styled = matplotlib.rc_context(_STYLE)


def colour(index: int) -> str:
    """Grey for the baseline, which comes first."""
    return COLOURS[index and 1 + (index - 1) % (len(COLOURS) - 1)]


@styled
def render(figure: Figure, kind: str) -> bytes:
    image = io.BytesIO()
    undated: Any = {
        "svg": dict.fromkeys(["Date", "Creator", "Format", "Type"]),
        "pdf": {"CreationDate": None},
    }
    options: Any = {"transparent": kind == "svg", "metadata": undated.get(kind), "bbox_inches": "tight"}
    figure.savefig(image, format=kind, dpi=180, **options)
    return image.getvalue()


def inline(figure: Figure) -> Markup:
    svg = render(figure, "svg").decode()
    return Markup(svg[svg.index("<svg") :].replace(INK, "currentColor"))


@styled
def run_curves(run: RunView) -> Figure:
    titles = "Error rate on dev (%)", "CTC loss", "Dropout probability", "Learning rate"
    figure, (rates, losses, schedule, learning_rate) = _panels(titles)
    for axes, keys in (
        (rates, ["dev_wer", "dev_cer"]),
        (losses, ["dev_loss", "train_loss"]),
        (learning_rate, ["lr"]),
    ):
        for index, key in enumerate(keys, 1):
            label = key.removeprefix("dev_").upper() if axes is rates else key.removesuffix("_loss")
            axes.plot(*_series(run, key), color=colour(index), marker=".", markersize=4, label=label)
        axes.set_ylim(bottom=0)
    rates.legend()
    losses.legend()
    _schedules(schedule, [run], first_colour=1)
    return figure


@styled
def arm_curves(arms: Sequence[Sequence[RunView]], metric: str) -> Figure:
    """A line for each run, a colour for each arm."""
    titles = f"Greedy {metric.upper()} on dev (%)", "CTC loss on dev", *["Dropout probability"] * 2
    figure, panels = _panels(titles)
    for axes, schedule, key in zip(panels[:2], panels[2:], [f"dev_{metric}", "dev_loss"], strict=True):
        late = []
        for index, runs in enumerate(arms):
            for run in runs:
                progress, values = _series(run, key)
                axes.plot(progress, values, color=colour(index), linewidth=1.1, marker=".", markersize=2)
                late += values[(progress >= 0.25) & np.isfinite(values)].tolist()
        if late and max(late) > min(late):  # the first epochs would flatten the part where arms differ
            margin = (max(late) - min(late)) / 15
            axes.set_ylim(min(late) - margin, max(late) + margin)
        _schedules(schedule, [runs[0] for runs in arms], first_colour=0)
    return figure


@styled
def forest(summary: Summary) -> Figure:
    arms = summary["arms"][1:]
    figure = Figure(figsize=(5, 0.45 * len(arms) + 0.2))
    axes = figure.add_axes((0, 0, 1, 1))
    axes.axvline(0, color=INK, linewidth=0.8)
    for row, arm in enumerate(arms):
        shade, (low, high) = VERDICT_COLOURS.get(arm["verdict"], COLOURS[0]), arm["interval"]
        axes.plot([low, high], [row, row], color=shade, linewidth=2.2, solid_capstyle="round")
        axes.plot(arm["difference"], row, "o", color=shade, markersize=7)
        text = f"{signed(arm['difference'])} ({signed(low)} to {signed(high)})   {arm['verdict']}"
        axes.text(1.03, row, text, va="center", transform=axes.get_yaxis_transform())
    reach = 1.1 * max(abs(end) for arm in arms for end in arm["interval"]) or 1
    axes.set(xlim=(-reach, reach), ylim=(len(arms) - 0.4, -0.6))
    axes.set_yticks(range(len(arms)), [arm["title"] for arm in arms])
    baseline = summary["arms"][0]["title"]
    axes.set_title(
        f"{summary['label']} against the baseline, {baseline} ({summary['set']}, {summary['decoder']})"
    )
    axes.set_xlabel(f"← better        points, with {summary['confidence']:.0%} intervals        worse →")
    return figure


def _panels(titles: Sequence[str]) -> tuple[Figure, list[Axes]]:
    """Two tall panels above two low ones, over the course of training."""
    figure = Figure(figsize=(10.5, 4.6))
    layout = {"left": 0, "right": 1, "bottom": 0, "top": 1, "hspace": 0.25, "wspace": 0.17}
    panels = list(figure.subplots(2, 2, sharex=True, height_ratios=[3, 1], gridspec_kw=layout).flat)
    for axes, title in zip(panels, titles, strict=True):
        axes.set_title(title, y=1)
    for axes in panels[2:]:
        axes.set(xlim=(0, 1.01), xlabel="of training")
        axes.xaxis.set_major_formatter(PercentFormatter(1))
    return figure, panels


def _series(run: RunView, key: str) -> np.ndarray:
    """(2, epochs): progress, and the value or NaN."""
    return np.array([[row.get(name) for row in run.metrics] for name in ("progress", key)], dtype=float)


def _schedules(axes: Axes, runs: Sequence[RunView], first_colour: int) -> None:
    keys = {}
    for index, run in enumerate(runs):
        width = 1.4 + 2.6 * (len(runs) - 1 - index) / len(runs)  # so that equal schedules all show
        for place, points in run.info.get("schedule", {}).items():
            shade = colour(first_colour + index)
            axes.plot(*np.transpose(points), color=shade, linestyle=DASHES[place], linewidth=width)
            keys[place] = Line2D([], [], color=INK, linestyle=DASHES[place], linewidth=1)
    axes.set_ylim(bottom=0)
    if keys:
        axes.legend(keys.values(), keys, loc="upper left", borderaxespad=0, labelspacing=0.2)
    else:
        axes.set_yticks([])
        axes.text(0.5, 0.5, "no dropout", ha="center", transform=axes.transAxes)
