"""The Quality view: the stored metrics of each model against a baseline."""

from datetime import date, timedelta
from typing import Any, NamedTuple

import pandas as pd

from ntl_tasks.evaluation.comparison import DEFAULT_BASELINES, build_daily_comparison_table
from ntl_tasks.pipeline.context import PipelineContext
from ntl_tasks.store.monitoring.metrics import MetricRow, fetch_metrics
from ntl_tasks.store.releases.lifecycle import Release, fetch_live_release, fetch_live_summary
from ntl_tasks.store.releases.reader import fetch_metric_date_range

_DEFAULT_DAY_COUNT = 28
_PRESETS = {"7 days": 7, "28 days": _DEFAULT_DAY_COUNT, "90 days": 90, "1 year": 365}
_PROTOCOL_SEGMENTS = (("paper", "cold"), ("replay", "cold"), ("replay", "warm"))


class Comparison(NamedTuple):
    protocol: str
    segment: str
    served_model: str
    baseline: str
    daily_metrics: pd.DataFrame  # rows of ntl.metrics
    totals: pd.DataFrame  # rows of `build_daily_comparison_table`

    @property
    def models(self) -> list[str]:
        return list(self.totals.model.unique())

    def get_totals(self, model: str) -> dict[str, Any]:
        """Return the rows of `totals` for `model` by metric, with None in place of NaN."""
        rows = self.totals[self.totals.model == model].set_index("metric")
        return rows.astype(object).where(rows.notna(), None).to_dict("index")


class Quality(NamedTuple):
    k: int
    days: tuple[date, date] | None  # the range shown; None until a day has metrics
    presets: dict[str, tuple[date, date]]
    comparisons: list[Comparison]
    release: Release | None
    summary: dict[str, Any]  # see serving/release_summary.py


def get_quality(project: PipelineContext, first: date | None = None, last: date | None = None) -> Quality:
    """`last` defaults to the latest day that has metrics, and `first` to the start of the four weeks up to it."""
    with project.database.transaction(snapshot=True) as transaction:
        release, summary = fetch_live_release(transaction), fetch_live_summary(transaction) or {}
        serving = release or project.settings.serving
        if (date_range := fetch_metric_date_range(transaction)) is None:
            return Quality(serving.k, None, {}, [], release, summary)
        earliest, latest = date_range
        last = last or latest
        first, last = sorted([first or _get_range_start(last, _DEFAULT_DAY_COUNT, earliest), last])
        rows = fetch_metrics(transaction, first, last)

    tables = pd.DataFrame(rows, columns=MetricRow._fields), build_daily_comparison_table(rows)
    comparisons = []
    for protocol, segment in _PROTOCOL_SEGMENTS:
        served_model = serving.cold_model if segment == "cold" else serving.warm_model
        subsets = (table[(table.protocol == protocol) & (table.segment == segment)] for table in tables)
        comparisons.append(Comparison(protocol, segment, served_model, DEFAULT_BASELINES[protocol], *subsets))
    starts = {name: _get_range_start(latest, day_count, earliest) for name, day_count in _PRESETS.items()}
    presets = {name: (start, latest) for name, start in starts.items() if start > earliest} | {"All days": date_range}
    return Quality(serving.k, (first, last), presets, comparisons, release, summary)


def _get_range_start(last: date, day_count: int, earliest: date) -> date:
    return last - timedelta(days=max(0, min(day_count - 1, (last - earliest).days)))
