"""Metric estimates with 95% confidence intervals, and paired differences with a verdict.

Readers of the same hours see the same articles, so their results are correlated. The intervals therefore come from a
block jackknife over days, or over periods when there are few days.
"""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from datetime import date
from typing import Any, NamedTuple

import numpy as np
from scipy.special import stdtrit

from ntl_tasks.common.arrays import FloatArray

# From this many days on, a block is a day. A day of the paper protocol has one set of candidates, so its periods say
# nothing about another day.
_MIN_DAY_BLOCKS = {"paper": 2, "replay": 5}
_ERROR_METRICS = ("rmse", "mae")
_UNBOUNDED_METRICS = ("rmse", "mae", "categories")


class MetricSum(NamedTuple):
    """A metric summed over the users of one period of one day. For ratings, a period is a fold."""

    protocol: str
    segment: str
    model: str
    metric: str
    day: date | None
    period: int
    total: float
    users: int
    denominator: int | None = None  # of `total`, for a metric that is not a mean over `users`


@dataclass(frozen=True)
class MetricEstimate:
    protocol: str
    segment: str
    model: str
    metric: str
    value: float
    low: float | None  # None with a single block
    high: float | None
    users: int


class DifferenceEstimate(NamedTuple):
    value: float
    low: float | None
    high: float | None
    verdict: str  # better, worse or can't tell


def group_metric_sums(sums: Iterable[MetricSum]) -> dict[tuple[str, str, str, str], list[MetricSum]]:
    """Group `sums` by (protocol, segment, model, metric)."""
    groups = defaultdict(list)
    for row in sums:
        groups[row.protocol, row.segment, row.model, row.metric].append(row)
    return dict(groups)


def to_metric_sums(rows: Iterable[Any]) -> list[MetricSum]:
    """Convert rows of ntl.metrics, so that they can be combined over days."""
    return [
        MetricSum(row.protocol, row.segment, row.model, row.metric, row.day, 0, row.value * row.users, row.users)
        for row in rows
    ]


def estimate_metric(sums: Sequence[MetricSum]) -> MetricEstimate:
    """`sums` are one group of `group_metric_sums`."""
    first = sums[0]
    value, low, high = _run_jackknife(sums)
    if low is not None and high is not None:
        low, high = max(low, 0.0), high if first.metric in _UNBOUNDED_METRICS else min(high, 1.0)
    users = int(sum(row.users for row in sums))
    return MetricEstimate(first.protocol, first.segment, first.model, first.metric, value, low, high, users)


def estimate_difference(model: Sequence[MetricSum], baseline: Sequence[MetricSum]) -> DifferenceEstimate:
    """Estimate `model` - `baseline`. The same block is left out of both, so a block's common effect cancels."""
    value, low, high = _run_jackknife(model, baseline)
    if low is None or high is None or low <= 0 <= high:
        return DifferenceEstimate(value, low, high, "can't tell")
    is_better = (value < 0) == (model[0].metric in _ERROR_METRICS)
    return DifferenceEstimate(value, low, high, "better" if is_better else "worse")


def _run_jackknife(
    model: Sequence[MetricSum], baseline: Sequence[MetricSum] = ()
) -> tuple[float, float | None, float | None]:
    is_by_day = len({row.day for row in model}) >= _MIN_DAY_BLOCKS.get(model[0].protocol, np.inf)
    blocks: dict[Hashable, FloatArray] = defaultdict(lambda: np.zeros((2, 2)))  # (model, baseline) × (sum, count)
    for side, rows in enumerate((model, baseline)):
        for row in rows:
            blocks[row.day, None if is_by_day else row.period][side] += row.total, row.denominator or row.users
    sums = np.array(list(blocks.values()))[:, : 2 if baseline else 1]
    totals = sums.sum(axis=0)
    value, count = float(_compute_statistic(totals)), len(sums)
    if ((totals - sums)[..., 1] == 0).any():
        return value, None, None
    margin = float(stdtrit(count - 1, 0.975) * np.sqrt((count - 1) * _compute_statistic(totals - sums).var()))
    return value, value - margin, value + margin


def _compute_statistic(sums: FloatArray) -> FloatArray:
    means = sums[..., 0] / sums[..., 1]
    return means[..., 0] - means[..., 1:].sum(axis=-1)
