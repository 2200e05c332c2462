"""Lower bounds for the figures of docs/blend.md, on Globo (a proxy), Caixin and the synthetic sample."""

from datetime import date
from typing import NamedTuple

import pytest

from benchmarks.event_logs import read_event_index, write_event_index
from benchmarks.quality import LAG_US
from ntl_tasks.common.timestamps import get_day_start, list_days
from ntl_tasks.evaluation.intervals import estimate_metric, group_metric_sums
from ntl_tasks.evaluation.protocols import run_paper_protocol, run_replay_protocol
from ntl_tasks.evaluation.scoring import aggregate_metrics
from ntl_tasks.models.trainer import train_models
from ntl_tasks.synthetic import DEMO, write_sample

pytestmark = pytest.mark.slow


class Ndcg(NamedTuple):
    value: float
    baseline_ratio: float


@pytest.fixture(scope="module")
def load_dataset(create_database_url, tmp_path_factory):
    def load_event_index(settings_path):
        index_path = tmp_path_factory.mktemp("logs") / "event_index.npz"
        write_event_index(settings_path, create_database_url(), index_path)
        return read_event_index(index_path, settings_path)

    return load_event_index


@pytest.fixture(scope="module")
def globo(real_data_directory, load_dataset):
    return load_dataset(real_data_directory / "globo" / "ntl.toml")


def evaluate_ndcg(dataset, run_protocol, days, baseline, **options):
    """Return blend's Ndcg by segment."""
    (event_index, settings), segments, sums = dataset, dict.fromkeys(["blend", baseline], ("cold", "warm")), []
    for day in days:
        trained = train_models(event_index, get_day_start(day, settings.timezone), segments, settings)
        for lists in run_protocol(event_index, day, trained, segments, settings, **options):
            sums += aggregate_metrics(lists, settings)
    groups = group_metric_sums(sums)
    values = {key[1:3]: estimate_metric(rows).value for key, rows in groups.items() if key[3] == "ndcg"}
    return {
        segment: Ndcg(values[segment, "blend"], values[segment, "blend"] / values[segment, baseline])
        for segment, _ in values
    }


def list_october_days(first, last):
    return list_days(date(2017, 10, first), date(2017, 10, last))


def test_blend_beats_ntl_for_cold_users_on_globo(globo):
    """The measured value is 0.107, and the ratio 1.59."""
    ndcg = evaluate_ndcg(globo, run_paper_protocol, list_october_days(5, 12), "ntl_c2")["cold"]
    assert ndcg.value >= 0.100
    assert ndcg.baseline_ratio >= 1.45


def test_blend_beats_trending_in_replay_on_globo(globo):
    ndcg = evaluate_ndcg(globo, run_replay_protocol, list_october_days(10, 12), "trending")
    assert ndcg["cold"].baseline_ratio >= 1.04
    assert ndcg["warm"].baseline_ratio >= 1.10


def test_default_candidates_cover_long_lived_articles_on_caixin(real_data_directory, load_dataset):
    days = list_days(date(2014, 3, 20), date(2014, 3, 30))
    caixin = load_dataset(real_data_directory / "caixin" / "ntl.toml")
    ndcg = evaluate_ndcg(caixin, run_replay_protocol, days, "trending")
    assert ndcg["cold"].value >= 0.39
    assert ndcg["warm"].value >= 0.41


def test_blend_beats_trending_with_a_90_minute_lag_on_globo(globo):
    ndcg = evaluate_ndcg(globo, run_replay_protocol, list_october_days(10, 12), "trending", lag_us=LAG_US)
    assert min(ndcg["cold"].baseline_ratio, ndcg["warm"].baseline_ratio) >= 1.05


def test_blend_beats_ntl_and_trending_on_the_sample(load_dataset, tmp_path):
    days = list_october_days(9, 12)
    dataset = load_dataset(write_sample(tmp_path, DEMO, last_day=days[-1], seed=1))
    assert evaluate_ndcg(dataset, run_paper_protocol, days, "ntl_c2")["cold"].baseline_ratio >= 1.25
    assert evaluate_ndcg(dataset, run_replay_protocol, days[-1:], "trending")["warm"].baseline_ratio >= 1.5
