"""No model sees data from the period that it is evaluated on."""

import random
from datetime import date

import pytest

from ntl_tasks.common.timestamps import HOUR_US
from ntl_tasks.config import Settings
from ntl_tasks.evaluation.protocols import run_paper_protocol, run_replay_protocol
from ntl_tasks.models.registry import BUILTIN_MODELS, get_model_class
from ntl_tasks.models.trainer import train_models
from tests.support.factories import MIDNIGHT, hour_to_timestamp, make_event_index, recommend_by_user, to_scored_ids
from tests.support.synthetic_logs import generate_logs

READS, ARTICLES, INSTALLS = generate_logs()
DAY = date(2024, 3, 10)
COLD_MODELS = [model for model in BUILTIN_MODELS if "cold" in get_model_class(model).segments]


def collect_lists(protocol, model, event_index, **options):
    """Return {(as_of, user): list}."""
    trained, lists = train_models(event_index, MIDNIGHT, [model], Settings()), {}
    for evaluated in protocol(
        event_index, DAY, trained, {model: get_model_class(model).segments}, Settings(), **options
    ):
        context, users = (
            evaluated.split.snapshot.context,
            event_index.user_ids.take(evaluated.split.users[evaluated.split_rows]).to_pylist(),
        )
        for user, entries in zip(users, to_scored_ids(context, evaluated.candidates, evaluated.scores), strict=True):
            lists[context.as_of, user] = entries
    return lists


def replace_reads_from(hour):
    rng, new = random.Random(1), [row["id"] for row in ARTICLES if 0 <= row["at"] < 24][:5]
    return [(user, rng.choice(new) if at >= hour else id, at) for user, id, at in READS]


def assert_common_lists_equal(expected, actual, until=float("inf")):
    common_keys = [key for key in expected if key in actual and key[0] <= until]
    assert len(common_keys) >= 10
    assert [expected[key] for key in common_keys] == [actual[key] for key in common_keys]


@pytest.mark.parametrize("model", COLD_MODELS)
def test_holdout_lists_ignore_reads_of_evaluated_day(model):
    assert_common_lists_equal(
        collect_lists(run_paper_protocol, model, make_event_index(READS, ARTICLES, INSTALLS)),
        collect_lists(run_paper_protocol, model, make_event_index(replace_reads_from(0), ARTICLES, INSTALLS)),
    )


@pytest.mark.parametrize("model", COLD_MODELS)
def test_holdout_lists_ignore_inferred_times_and_future_withdrawals(model):
    def make_catalog(change):
        return [row | {"inferred": True} | change(row) if 0 <= row["at"] < 24 else row for row in ARTICLES]

    assert_common_lists_equal(
        collect_lists(run_paper_protocol, model, make_event_index(READS, make_catalog(lambda row: {}), INSTALLS)),
        collect_lists(
            run_paper_protocol,
            model,
            make_event_index(READS, make_catalog(lambda row: {"at": row["at"] / 2, "withdrawn_at": 20}), INSTALLS),
        ),
    )


@pytest.mark.parametrize("model", BUILTIN_MODELS)
def test_replay_lists_ignore_later_reads(model):
    assert_common_lists_equal(
        collect_lists(run_replay_protocol, model, make_event_index(READS, ARTICLES, INSTALLS)),
        collect_lists(run_replay_protocol, model, make_event_index(replace_reads_from(12), ARTICLES, INSTALLS)),
        until=hour_to_timestamp(12),
    )


@pytest.mark.parametrize("model", ["trending", "blend"])
@pytest.mark.parametrize("hour", [1, 12])
def test_lagged_replay_ignores_reads_within_lag(model, hour):
    late = [(f"late{n}", row["id"], hour - 1.4) for n, row in enumerate(ARTICLES) if -24 < row["at"] < hour - 1.4]
    assert_common_lists_equal(
        collect_lists(run_replay_protocol, model, make_event_index(READS, ARTICLES, INSTALLS), lag_us=3 * HOUR_US // 2),
        collect_lists(
            run_replay_protocol, model, make_event_index(READS + late, ARTICLES, INSTALLS), lag_us=3 * HOUR_US // 2
        ),
        until=hour_to_timestamp(hour),
    )


@pytest.mark.parametrize("model", BUILTIN_MODELS)
@pytest.mark.parametrize("hour", [0, 9])
def test_served_lists_ignore_events_after_as_of(model, hour):
    before = make_event_index(
        [row for row in READS if row[2] < hour],
        [row for row in ARTICLES if row["at"] < hour],
        [row for row in INSTALLS if row[3] < hour],
    )
    rewritten = [row | {"updated_at": hour, "category": "later", "title": "rewritten"} for row in ARTICLES[::3]]
    users = before.user_ids.to_pylist()
    after = make_event_index(
        READS + [(user, "a1", hour) for user in users],
        [row | {"withdrawn_at": hour + 1} for row in ARTICLES] + rewritten,
        INSTALLS + [(user, "a new genre", 5, hour) for user in users],
    )
    assert recommend_by_user(before, model, users, hour, served=True) == recommend_by_user(
        after, model, users, hour, served=True
    )
