from datetime import date
from types import SimpleNamespace

import numpy as np
import pytest

from ntl_tasks.evaluation.comparison import build_comparison_table, build_daily_comparison_table
from ntl_tasks.evaluation.intervals import to_metric_sums


def make_rows(model, values_by_day, metric="ndcg", segment="cold"):
    fields = {"protocol": "replay", "segment": segment, "model": model, "metric": metric, "users": 10}
    return [
        SimpleNamespace(**fields, day=date(2024, 1, day), value=value, low=value - 0.01, high=value + 0.01)
        for day, value in values_by_day.items()
    ]


BASELINE = make_rows("trending", {1: 0.1, 2: 0.3, 3: 0.8})


def test_comparison_uses_baseline_of_first_variant_and_skips_diversity():
    better = make_rows("trending", {1: 0.2, 2: 0.4, 3: 0.9})
    diversity = make_rows("trending", {1: 0.5}, "coverage")
    warm = make_rows("svd", {1: 0.5}, segment="warm")
    sums = {"a": to_metric_sums(warm + BASELINE + diversity), "b": to_metric_sums(better + diversity)}
    table = build_comparison_table(sums, "trending")
    assert table[["segment", "variant", "metric", "verdict"]].to_numpy().tolist() == [
        ["cold", "a", "ndcg", ""],
        ["cold", "a", "coverage", ""],
        ["cold", "b", "ndcg", "better"],
        ["cold", "b", "coverage", ""],
        ["warm", "a", "ndcg", ""],
    ]
    assert table["difference"].tolist() == pytest.approx([np.nan, np.nan, 0.1, np.nan, np.nan], nan_ok=True)


def test_daily_comparison_pairs_common_days_and_keeps_interval_of_single_day():
    rows = make_rows("my.models:Newest", {2: 0.5}) + make_rows("blend", {1: 0.2, 2: 0.4, 4: 0.9}) + BASELINE
    table = build_daily_comparison_table(rows).set_index("model")
    assert table.index.tolist() == ["trending", "blend", "my.models:Newest"]
    columns = ["value", "days", "paired_days", "paired_value", "baseline_value", "difference"]
    assert table.loc["blend", columns].tolist() == pytest.approx([0.5, 3, 2, 0.3, 0.2, 0.1])
    assert table.loc["my.models:Newest", ["low", "high"]].tolist() == pytest.approx([0.49, 0.51])
    assert table["verdict"].tolist() == ["", "better", "can't tell"]


def test_empty_tables_have_all_columns():
    assert list(build_daily_comparison_table([])) == list(build_daily_comparison_table(BASELINE))
    assert "verdict" in build_comparison_table({"": []}, "trending")
