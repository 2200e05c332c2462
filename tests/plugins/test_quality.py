from datetime import UTC, date, datetime, timedelta

import pytest
from ntl_page import charts
from ntl_page.quality import get_quality
from ntl_page.render import render_template

from ntl_tasks.store.monitoring.metrics import replace_metrics
from tests.support.releases import execute_sql

FIRST = date(2024, 1, 1)


def get_day(number):
    return FIRST + timedelta(days=number)


@pytest.fixture(scope="module")
def project(create_project, tmp_path_factory):
    return create_project(tmp_path_factory.mktemp("quality"), 'serving.cold_model = "ntl_c2"')


@pytest.fixture
def store_ndcg(project):
    """Return a function that stores each model's NDCG for days 0, 1, 2…, where None is a day without a value."""
    execute_sql(project, "DELETE FROM ntl.evaluated_days")

    def store_values(users=None, **values):
        with project.database.transaction() as transaction:
            for number, daily_values in enumerate(zip(*values.values(), strict=True)):
                label = {
                    "protocol": "paper",
                    "segment": "cold",
                    "metric": "ndcg",
                    "users": users[number] if users else 9,
                }
                estimates = [
                    {**label, "model": model, "value": value, "low": value - 0.01, "high": value + 0.02}
                    for model, value in zip(values, daily_values, strict=True)
                    if value is not None
                ]
                replace_metrics(transaction, get_day(number), datetime.now(UTC), 0, estimates)
        return project

    return store_values


def render_quality(project, *days):
    return " ".join(render_template("quality.html", quality=get_quality(project, *days), in_airflow=True).split())


@pytest.mark.parametrize(
    ("values", "sentence"),
    [
        ([0.30, 0.41, 0.35], "ntl_c2 beats poprank_c2."),
        ([0.05, 0.16, 0.10], "ntl_c2 does worse than poprank_c2."),
        ([0.50, 0.10, 0.30], "ntl_c2 is not clearly better or worse than poprank_c2."),
        ([None, None, 0.90], "One day is too little to compare ntl_c2 with poprank_c2."),
        ([None, None, None], "ntl_c2 has no figure for these days."),
    ],
)
def test_verdict_sentence_matches_the_interval(store_ndcg, values, sentence):
    assert sentence in render_quality(store_ndcg(ntl_c2=values, poprank_c2=[0.2, 0.3, 0.25]))


def test_totals_weight_the_selected_days_by_users(store_ndcg):
    project = store_ndcg(ntl_c2=[0.9, 0.1, 0.5, 0.9], users=[10, 30, 10, 10])
    estimate = get_quality(project, get_day(1), get_day(2)).comparisons[0].get_totals("ntl_c2")["ndcg"]
    assert (estimate["value"], estimate["users"]) == (pytest.approx(0.2), 40)


def test_comparison_uses_only_days_that_both_models_have(store_ndcg):
    project = store_ndcg(ntl_c2=[None, 0.3, 0.3], poprank_c2=[0.9, 0.1, 0.1])
    assert "is 0.3000 against 0.1000, or 3.00×, over 2 days." in render_quality(project)


def test_single_day_keeps_its_stored_interval(store_ndcg):
    estimate = get_quality(store_ndcg(ntl_c2=[0.3])).comparisons[0].get_totals("ntl_c2")["ndcg"]
    assert (estimate["low"], estimate["high"]) == pytest.approx((0.29, 0.32))


def test_missing_day_is_a_chart_gap_and_zero_is_not(store_ndcg):
    quality = get_quality(store_ndcg(ntl_c2=[0.3, None, 0.0]))
    (line,) = charts.plot_daily_metric(quality.comparisons[0], "ndcg", "NDCG")["data"]
    assert (line["x0"], line["y"]) == (str(FIRST), [0.3, None, 0])
    assert (line["error_y"]["arrayminus"], line["error_y"]["array"]) == ([0.01, None, 0.01], [0.02, None, 0.02])


def test_date_range_defaults_to_the_latest_four_weeks_and_accepts_any(store_ndcg):
    project = store_ndcg(ntl_c2=[0.3] * 40)
    assert get_quality(project).days == (get_day(12), get_day(39))
    assert list(get_quality(project).presets) == ["7 days", "28 days", "All days"]
    assert get_quality(project, get_day(5), get_day(3)).days == (get_day(3), get_day(5))
    assert get_quality(project, date.min, date.max).comparisons[0].get_totals("ntl_c2")["ndcg"]["days"] == 40
    assert "No metrics from" in render_quality(project, None, date.min)
