"""The evaluation metrics of the daily runs, in ntl.metrics."""

import json
from collections.abc import Iterable, Mapping
from datetime import date, datetime
from typing import NamedTuple

from ntl_tasks.store.db.engine import Transaction


class MetricRow(NamedTuple):
    day: date
    protocol: str
    segment: str
    model: str
    metric: str
    value: float
    users: int
    low: float | None  # the 95% confidence interval, or None if the day has too little data
    high: float | None


def replace_metrics(
    transaction: Transaction, day: date, ends_at: datetime, revision: int, estimates: Iterable[Mapping[str, object]]
) -> None:
    rows = json.dumps(list(estimates), allow_nan=False)
    transaction.run("metrics.replace", day=day, ends_at=ends_at, revision=revision, rows=rows)


def fetch_metrics(transaction: Transaction, first: date = date.min, last: date = date.max) -> list[MetricRow]:
    return [MetricRow(*row) for row in transaction.fetch_all("metrics.between", first=first, last=last)]


def has_expired_history(transaction: Transaction, day: date, as_of: int) -> bool:
    """Return whether `day` has been evaluated, and retention has deleted reads that a fit as of `as_of` needs."""
    return transaction.fetch_value("metrics.has_expired_history", day=day, as_of=as_of)
