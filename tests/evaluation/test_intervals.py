from datetime import date, timedelta

import numpy as np
import pytest

from ntl_tasks.evaluation.intervals import MetricSum, estimate_difference, estimate_metric


def make_daily_sums(values, metric="ndcg", users=1000):
    return [
        MetricSum("paper", "cold", "model", metric, date(2024, 1, 1) + timedelta(days=n), 0, value * users, users)
        for n, value in enumerate(values)
    ]


def test_equal_sized_days_give_student_t_interval():
    estimate = estimate_metric(make_daily_sums([0.2, 0.3, 0.4]))
    margin = 4.3027 * 0.1 / np.sqrt(3)
    assert (estimate.value, estimate.low, estimate.high) == pytest.approx((0.3, 0.3 - margin, 0.3 + margin), abs=1e-4)
    assert estimate.users == 3000


def test_estimate_is_weighted_by_users():
    assert estimate_metric(
        [*make_daily_sums([0.1], users=900), make_daily_sums([0, 0.5], users=100)[1]]
    ).value == pytest.approx(0.14)


def test_single_period_gives_no_interval_and_no_verdict():
    assert estimate_metric(make_daily_sums([0.2])).low is None
    assert estimate_difference(make_daily_sums([0.9]), make_daily_sums([0.1])).verdict == "can't tell"


def test_interval_has_nominal_coverage_with_correlated_users():
    rng = np.random.default_rng(0)
    estimates = [estimate_metric(make_daily_sums(rng.normal(0.3, 0.05, 8))) for _ in range(500)]
    assert 0.92 < np.mean([estimate.low < 0.3 < estimate.high for estimate in estimates]) < 0.98


@pytest.mark.parametrize(
    ("values", "metric", "verdict"),
    [
        ([0.12, 0.51, 0.32, 0.91], "ndcg", "better"),  # a small gain on every day, despite the variance between days
        ([0.12, 0.51, 0.32, 0.91], "rmse", "worse"),
        ([0.08, 0.49, 0.28, 0.89], "ndcg", "worse"),
        ([0.9, 0.45, 0.25, 0.85], "ndcg", "can't tell"),  # one outlier day
        ([0.1, 0.5, 0.3, 0.9], "ndcg", "can't tell"),
    ],
)
def test_verdict_uses_paired_days(values, metric, verdict):
    assert (
        estimate_difference(make_daily_sums(values, metric), make_daily_sums([0.1, 0.5, 0.3, 0.9], metric)).verdict
        == verdict
    )
