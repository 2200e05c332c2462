"""The output of an evaluation: a comparison table as text or JSON, and ranked lists as CSV."""

import json
from typing import Any, BinaryIO

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv
from rich import box
from rich.table import Table

from ntl_tasks.cli.terminal import console, print_line
from ntl_tasks.common.timestamps import to_datetime
from ntl_tasks.config import Settings
from ntl_tasks.escaping import escape_formula
from ntl_tasks.evaluation.comparison import DEFAULT_BASELINES, build_comparison_table
from ntl_tasks.evaluation.intervals import to_metric_sums
from ntl_tasks.evaluation.metrics import ACCURACY_METRICS
from ntl_tasks.evaluation.scoring import EvaluatedLists
from ntl_tasks.pipeline.context import PipelineContext
from ntl_tasks.store.monitoring.metrics import fetch_metrics

LISTS_HEADER = b"as_of,model,user_id,rank,article_id,score\n"
_SAMPLE_UNITS = {"paper": "user-days", "replay": "user-hours", "ratings": "ratings"}
_JSON_KEYS = ("protocol", "segment", "model", "metric", "value", "low", "high", "users")
_DIFFERENCE_COLUMNS = {"value": "difference", "low": "difference_low", "high": "difference_high", "verdict": "verdict"}


def print_tables(comparison: pd.DataFrame, baseline: str, k: int) -> None:
    """For each protocol and segment, print accuracy, diversity, and the verdicts on the main metric."""
    comparison = comparison.assign(label=[format_model_label(r.model, r.variant) for r in comparison.itertuples()])
    for (protocol, segment), rows in comparison.groupby(["protocol", "segment"], sort=False):
        is_ratings = protocol == "ratings"
        main_rows = rows[rows.metric == ("rmse" if is_ratings else "ndcg")]
        title = f"{protocol} protocol, {segment} users{'' if is_ratings else f', at k = {k}'}"
        sample_size = f"{main_rows.users.iloc[0]:,} {_SAMPLE_UNITS[protocol]}"
        console.print(f"\n{title}: {sample_size}, with 95% intervals", style="bold")
        rows = rows.assign(cell=list(map(_format_estimate, rows.itertuples())))
        cells = rows.pivot(index="label", columns="metric", values="cell").loc[rows.label.unique()].fillna("")
        accuracy = list(rows.metric.unique() if is_ratings else ACCURACY_METRICS)
        for metrics in filter(None, [accuracy, [name for name in rows.metric.unique() if name not in accuracy]]):
            table = Table("model", *metrics, box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
            table.columns[0].overflow = "fold"
            for row in cells[metrics].itertuples():
                table.add_row(*row)
            console.print(table)
        for row in main_rows[main_rows.verdict != ""].itertuples():
            bounds = f"{row.difference_low:+.4f} to {row.difference_high:+.4f}"
            difference = f"{row.difference:+.4f} ({'no interval' if pd.isna(row.difference_low) else bounds})"
            print_line(f"{row.label} against {baseline}: {row.verdict}, {row.metric} {difference}")


def print_stored_metrics(project: PipelineContext) -> None:
    """Print the accuracy metrics of ntl.metrics, aggregated over all days."""
    with project.database.transaction() as transaction:
        metric_sums = to_metric_sums(fetch_metrics(transaction))
    for protocol, baseline in DEFAULT_BASELINES.items():
        accuracy = [row for row in metric_sums if row.protocol == protocol and row.metric in ACCURACY_METRICS]
        print_tables(build_comparison_table({"": accuracy}, baseline), baseline, project.settings.serving.k)


def print_json(comparison: pd.DataFrame, with_differences: bool) -> None:
    records = []
    for row in comparison.astype(object).where(comparison.notna(), None).to_dict("records"):
        record = {key: row[key] for key in _JSON_KEYS}
        if row["variant"]:
            record["settings"] = row["variant"]
        if with_differences:
            difference = {key: row[column] for key, column in _DIFFERENCE_COLUMNS.items()}
            record["difference"] = difference if row["verdict"] else None
        records.append(record)
    print(json.dumps(records, indent=1))


def write_lists(file: BinaryIO, settings: Settings, variant: str, lists: EvaluatedLists, *, raw: bool) -> None:
    snapshot = lists.split.snapshot
    rows, ranks = np.nonzero(lists.candidates >= 0)
    columns = {
        "as_of": pa.repeat(to_datetime(snapshot.context.as_of, settings.timezone).isoformat(), len(rows)),
        "model": pa.repeat(format_model_label(lists.model, variant), len(rows)),
        "user_id": snapshot.event_index.user_ids.take(lists.split.users[lists.split_rows[rows]]),
        "rank": ranks + 1,
        "article_id": snapshot.context.candidate_ids.take(lists.candidates[rows, ranks]),
        "score": lists.scores[rows, ranks],
    }
    if not raw:
        columns |= {name: _escape_formulas(columns[name]) for name in ("user_id", "article_id")}
    pyarrow.csv.write_csv(pa.table(columns), file, pyarrow.csv.WriteOptions(include_header=False))


def format_model_label(model: str, variant: str) -> str:
    return f"{model} {variant}".strip()


def _escape_formulas(column: pa.Array) -> pa.Array:
    encoded = column.dictionary_encode()
    return pa.array(map(escape_formula, encoded.dictionary.to_pylist()), column.type).take(encoded.indices)


def _format_estimate(row: Any) -> str:
    """Format as value ± half-width. The interval is symmetric unless a bound was clipped to 0 or 1."""
    half_width = max(row.high - row.value, row.value - row.low)
    return f"{row.value:.4f}" if pd.isna(half_width) else f"{row.value:.4f} ±{half_width:.4f}"
