"""Plotly figures, as plain data. page.js draws them, in the colors of the theme."""

import math
from collections.abc import Iterable, Sequence
from datetime import date
from html import escape
from typing import Any

from ntl_page.quality import Comparison
from ntl_tasks.admin.explain import GenreCount
from ntl_tasks.common.timestamps import list_days
from ntl_tasks.store.monitoring.activity import DailyEventCounts
from ntl_tasks.store.monitoring.checks import StepRecord

Chart = dict[str, Any]

# All are legible on light and dark backgrounds.
BLUE, ORANGE, GRAY, RED = "#3b82f6", "#f08c2e", "#94a3b8", "#ef4444"
_MODEL_COLORS = {
    "random": GRAY,
    "poprank_c1": "#d9b625",
    "poprank_c2": ORANGE,
    "ntl_c1": "#5cc28a",
    "ntl_c2": "#14a3a3",
    "trending": "#e2609d",
    "blend": BLUE,
}
_DAY_MS = 86_400_000
_MAX_DAYS_WITH_MARKERS = 45
_MAX_LABEL_LENGTH = 32
_MIN_LABELED_LIFT = 1.25


def get_model_color(model: str) -> str:
    return _MODEL_COLORS.get(model, "#9a73e8")  # the default is for warm-only models and plug-ins


def plot_events(days: Sequence[DailyEventCounts]) -> Chart:
    series = {"reads": (BLUE, [day.reads for day in days]), "installs": (GRAY, [day.installs for day in days])}
    bars = [
        {"type": "bar", "name": name, "x0": str(days[0].day), "dx": _DAY_MS, "y": counts, "marker": {"color": color}}
        for name, (color, counts) in series.items()
        if any(counts)
    ]
    yaxis = {"title": {"text": "Distinct events"}, "hoverformat": ","}
    return _build_chart(bars, 260, xaxis=_build_day_axis(days[0].day, days[-1].day), yaxis=yaxis, hovermode="x unified")


def plot_steps(records: Sequence[StepRecord]) -> Chart:
    def format_duration(record: StepRecord) -> str:
        if record.seconds is None:
            return "not finished"
        return f"{record.seconds:,.2f} s{', failed' if record.error else ''}"

    return _plot_bars([(r.step, r.seconds or 0, format_duration(r), RED if r.error else BLUE) for r in records])


def plot_daily_metric(comparison: Comparison, metric: str, label: str) -> Chart:
    """Plot one line per model, with a gap for each day that has no value."""
    rows = comparison.daily_metrics
    days = list_days(rows.day.min(), rows.day.max())
    is_short = len(days) <= _MAX_DAYS_WITH_MARKERS
    lines = []
    for model in comparison.totals.model[comparison.totals.metric == metric]:
        series = rows[(rows.model == model) & (rows.metric == metric)].set_index("day").reindex(days)
        value, low, high = (series[column].astype(float) for column in ("value", "low", "high"))
        color, width = get_model_color(model), 1.6 if model == comparison.served_model else 1
        errors = {"array": _round_values(high - value), "arrayminus": _round_values(value - low)}
        line = {
            "name": _escape_markup(model),
            "mode": "lines+markers" if is_short else "lines",
            "cliponaxis": False,
            "x0": str(days[0]),
            "dx": _DAY_MS,
            "y": _round_values(value),
            "line": {"color": color, "width": (1.5 if is_short else 1) * width},
            "error_y": {**errors, "width": 0, "color": color + ("80" if is_short else "26")},
        }
        lines.append(line)
    yaxis = {"title": {"text": label}, "rangemode": "tozero", "hoverformat": ".4f"}
    layout = {"xaxis": _build_day_axis(days[0], days[-1]), "yaxis": yaxis, "hovermode": "x unified"}
    # Grouping offsets the models within a day, so that their intervals do not overlap.
    return _build_chart(lines, 220 + 15 * len(lines), scattermode="group", scattergap=0.7, **layout)


def plot_transfer(summary: dict[str, Any]) -> Chart:
    """Plot the genre × category lift on a logarithmic color scale, so that ½× and 2× are equally saturated."""

    def get_sort_key(row: tuple[str, list[float | None]]) -> tuple[int, float]:
        lifts = [lift or 0 for lift in row[1]]
        return lifts.index(max(lifts)) if max(lifts) >= _MIN_LABELED_LIFT else len(lifts), -max(lifts)

    def format_lift(lift: float | None) -> str:
        return f"{lift:.1f}" if lift and max(lift, 1 / lift) >= _MIN_LABELED_LIFT else ""

    # Genres are grouped by their highest-lift category. Those without a labeled lift come last.
    genres, lifts = zip(*sorted(zip(summary["genres"], summary["lift"], strict=True), key=get_sort_key), strict=True)
    categories = summary["categories"]
    cells = {
        "type": "heatmap",
        "z": [_round_values(lift and math.log2(lift) for lift in row) for row in lifts],
        "hovertext": [
            [_escape_markup(f"{genre} apps → {name}: {lift}×") for name, lift in zip(categories, row, strict=True)]
            for genre, row in zip(genres, lifts, strict=True)
        ],
        "hoverinfo": "text",
        "hoverongaps": False,
        "text": [list(map(format_lift, row)) for row in lifts],
        "texttemplate": "%{text}",
        "xgap": 2,
        "ygap": 2,
        "zmin": -1.2,
        "zmax": 1.2,
        "colorscale": [[0, "rgba(240,140,46,0.85)"], [0.5, "rgba(148,163,184,0.14)"], [1, "rgba(59,130,246,0.9)"]],
        "colorbar": {"tickvals": [-1, 0, 1], "ticktext": ["½×", "1×", "2×"]},
    }
    xaxis = {**_build_label_axis(categories), "side": "top", "tickangle": -45, "title": {"text": "News category"}}
    yaxis = {**_build_row_axis(genres), "title": {"text": "App genre"}}
    return _build_chart([cells], 130 + 19 * max(len(genres), 6), xaxis=xaxis, yaxis=yaxis)


def plot_category_mix(summary: dict[str, Any]) -> Chart:
    series = {"candidates": ("candidates", GRAY), "cold": ("cold lists", BLUE), "warm": ("warm lists", ORANGE)}
    bars = [
        {"type": "bar", "orientation": "h", "name": name, "x": summary["shares"][key], "marker": {"color": color}}
        for key, (name, color) in series.items()
        if key in summary["shares"]
    ]
    xaxis = {"title": {"text": "Share"}, "tickformat": ".0%", "hoverformat": ".1%"}
    height = 100 + 44 * len(summary["categories"])
    yaxis = _build_row_axis(summary["categories"])
    return _build_chart(bars, height, xaxis=xaxis, yaxis=yaxis, hovermode="y unified", bargap=0.3)


def plot_genres(genres: Sequence[GenreCount]) -> Chart:
    return _plot_bars([(row.name, row.apps, f"{row.apps:,}", GRAY if row.is_ignored else BLUE) for row in genres])


def plot_interests(rows: Sequence[tuple[str, float]]) -> Chart:
    return _plot_bars([(name, reads, f"{reads:.3g}", BLUE) for name, reads in rows])


def _plot_bars(rows: Sequence[tuple[str, float, str, str]]) -> Chart:
    """Plot rows of (name, length, label, color). The labels replace the value axis."""
    names, lengths, labels, colors = zip(*rows, strict=True)
    bar = {
        "type": "bar",
        "orientation": "h",
        "x": lengths,
        "text": labels,
        "textposition": "outside",
        "cliponaxis": False,
        "hoverinfo": "skip",
        "marker": {"color": colors},
    }
    xaxis = {"range": [0, 1.35 * (max(lengths) or 1)], "visible": False}
    return _build_chart([bar], 16 + 22 * len(rows), xaxis=xaxis, yaxis=_build_row_axis(names), showlegend=False)


def _build_chart(traces: list[dict[str, Any]], height: int, **layout: Any) -> Chart:
    return {"data": traces, "layout": {"height": height, **layout}}


def _build_day_axis(first: date, last: date) -> dict[str, Any]:
    """Set whole-day ticks, since Plotly defaults to hours for a short range."""
    count = (last - first).days + 1
    ticks = {"dtick": _DAY_MS * math.ceil(count / 8), "tick0": str(first), "tickformat": "%-d %b"}
    return {"type": "date", "hoverformat": "%a %-d %b %Y", "showgrid": False, **(ticks if count < 120 else {})}


def _build_label_axis(names: Sequence[str]) -> dict[str, Any]:
    """Put `names` on numbered ticks, since Plotly would parse some as numbers or dates."""
    short = [name if len(name) <= _MAX_LABEL_LENGTH else f"{name[: _MAX_LABEL_LENGTH - 1]}…" for name in names]
    return {"tickvals": list(range(len(names))), "ticktext": list(map(_escape_markup, short)), "showgrid": False}


def _escape_markup(text: str) -> str:
    """Escape `text` for Plotly, which parses tags and decodes &lt; but not &quot;."""
    return escape(text, quote=False)


def _build_row_axis(names: Sequence[str]) -> dict[str, Any]:
    return {**_build_label_axis(names), "range": [len(names) - 0.5, -0.5]}


def _round_values(values: Iterable[Any]) -> list[float | None]:
    return [round(value, 5) if isinstance(value, float) and not math.isnan(value) else None for value in values]
