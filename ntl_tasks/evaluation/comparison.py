"""Tables that compare each model's metrics with a baseline's. A missing number is NaN, and a missing verdict is ""."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, fields
from typing import Any

import pandas as pd

from ntl_tasks.evaluation import intervals
from ntl_tasks.evaluation.intervals import MetricSum, estimate_metric, group_metric_sums, to_metric_sums
from ntl_tasks.evaluation.metrics import ACCURACY_METRICS
from ntl_tasks.models.registry import BUILTIN_MODELS

DEFAULT_BASELINES = {"paper": "poprank_c2", "replay": "trending"}
_COMPARED_METRICS = (*ACCURACY_METRICS, "rmse", "mae")  # more diversity is not necessarily better
_DIFFERENCE_COLUMNS = ("difference", "difference_low", "difference_high", "verdict")


def build_comparison_table(sums_by_variant: Mapping[str, Sequence[MetricSum]], baseline: str) -> pd.DataFrame:
    """One row per (variant, protocol, segment, model, metric), compared with `baseline` under the first variant."""
    groups = {variant: group_metric_sums(sums) for variant, sums in sums_by_variant.items()}
    first_variant = next(iter(groups.values()))
    records = []
    for variant, variant_groups in groups.items():
        for (protocol, segment, _, metric), sums in variant_groups.items():
            difference = _compare_sums(sums, first_variant.get((protocol, segment, baseline, metric), []))
            records.append({"variant": variant, **asdict(estimate_metric(sums)), **difference})
    return _build_table(records, "variant")


def build_daily_comparison_table(rows: Sequence[Any]) -> pd.DataFrame:
    """One row per (protocol, segment, model, metric) in `rows` of ntl.metrics, compared with DEFAULT_BASELINES.

    A model has metrics only for the days on which it was served, so differences use the days that both models have.
    """
    order = list(dict.fromkeys([*BUILTIN_MODELS, *(row.model for row in rows)]))
    groups: dict[Any, list[Any]] = group_metric_sums(sorted(rows, key=lambda row: order.index(row.model)))
    records = []
    for (protocol, segment, model, metric), days in groups.items():
        record = asdict(estimate_metric(to_metric_sums(days))) | {"days": len(days), "paired_days": 0}
        if len(days) == 1:  # there is no jackknife over days, but the daily run stored one over its periods
            record |= {"low": days[0].low, "high": days[0].high}
        baseline_days = groups.get((protocol, segment, DEFAULT_BASELINES[protocol], metric), [])
        common = {row.day for row in days} & {row.day for row in baseline_days}
        if common and model != DEFAULT_BASELINES[protocol]:
            pair = [to_metric_sums(row for row in side if row.day in common) for side in (days, baseline_days)]
            value, baseline_value = (estimate_metric(sums).value for sums in pair)
            record |= {"paired_days": len(common), "paired_value": value, "baseline_value": baseline_value}
            record |= _compare_sums(*pair)
        records.append(record)
    return _build_table(records, "days", "paired_days", "paired_value", "baseline_value")


def _compare_sums(sums: Sequence[MetricSum], baseline: Sequence[MetricSum]) -> dict[str, Any]:
    if not baseline or baseline is sums or sums[0].metric not in _COMPARED_METRICS:
        return {}
    return dict(zip(_DIFFERENCE_COLUMNS, intervals.estimate_difference(sums, baseline), strict=True))


def _build_table(records: list[dict[str, Any]], *extra_columns: str) -> pd.DataFrame:
    columns = [*(field.name for field in fields(intervals.MetricEstimate)), *_DIFFERENCE_COLUMNS, *extra_columns]
    table = pd.DataFrame([{"verdict": "", **record} for record in records], columns=columns)
    table = table.astype(dict.fromkeys(["low", "high", *_DIFFERENCE_COLUMNS[:-1]], float))
    return table.sort_values(["protocol", "segment"], ignore_index=True)  # stable, with several keys
