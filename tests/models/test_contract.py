"""The contract that every built-in model satisfies."""

import io
import random
from dataclasses import replace

import numpy as np
import pytest

from ntl_tasks.config import Settings
from ntl_tasks.models.registry import BUILTIN_MODELS, get_model_class
from ntl_tasks.ranking.reasons import format_reasons
from ntl_tasks.store.npz import read_npz, write_npz
from tests.support.factories import (
    get_user_indices,
    make_article,
    make_event_index,
    make_recommender,
    recommend_by_user,
    to_scored_ids,
)
from tests.support.synthetic_logs import generate_logs

pytestmark = pytest.mark.parametrize("model", BUILTIN_MODELS)

READS, ARTICLES, INSTALLS = generate_logs()
EVENT_INDEX = make_event_index(READS, ARTICLES, INSTALLS)
USERS = sorted(EVENT_INDEX.user_ids.to_pylist())
NOW = 9


@pytest.mark.parametrize("served", [False, True])
def test_list_is_full_and_holds_distinct_unread_candidates(model, served):
    candidates = {row["id"] for row in ARTICLES if NOW - 24 <= row["at"] < NOW}
    newest_read = max(at for _, _, at in READS if at < NOW)
    candidates |= {id for _, id, at in READS if newest_read - 24 <= at < NOW}
    for user, entries in recommend_by_user(EVENT_INDEX, model, USERS, NOW, served=served).items():
        ids, scores = zip(*entries, strict=True)
        assert len(set(ids)) == len(ids) == (30 if served else 15)
        assert set(ids) <= candidates - {id for reader, id, at in READS if reader == user and at < NOW}
        assert np.isfinite(scores).all()
        assert served or list(scores) == sorted(scores, reverse=True)


def test_list_is_independent_of_other_users_in_batch(model):
    recommender = make_recommender(EVENT_INDEX, model, NOW)
    rows = get_user_indices(EVENT_INDEX, USERS)
    together = recommender.recommend(rows)
    for subset in (np.arange(len(rows))[::-3], np.array([7]), np.array([40])):
        separate = recommender.recommend(rows[subset])
        assert np.array_equal(separate.candidates, together.candidates[subset])
        assert np.array_equal(separate.scores, together.scores[subset])
        assert np.array_equal(separate.reasons, together.reasons[subset])


def test_lists_are_independent_of_row_order_and_repeated_reads(model):
    shuffled = [random.Random(1).sample(rows, len(rows)) for rows in (READS + READS[::4], ARTICLES, INSTALLS)]
    assert recommend_by_user(make_event_index(*shuffled), model, USERS, NOW) == recommend_by_user(
        EVENT_INDEX, model, USERS, NOW
    )


def test_bot_does_not_change_other_users_lists(model):
    crawl = [
        ("bot", row["id"], row["at"] + n / 100) for row in ARTICLES if row["category"] == "arts" for n in (1, 2, 3)
    ]
    burst = [("bot", ARTICLES[0]["id"], -119 + n / 1000) for n in range(60)]
    settings = Settings(history={"crawler_reads_per_day": 50})
    crawled = make_event_index(READS + burst + crawl, ARTICLES, [*INSTALLS, ("bot", "sports", 2)])
    assert recommend_by_user(crawled, model, USERS, NOW, settings) == recommend_by_user(
        EVENT_INDEX, model, USERS, NOW, settings
    )


def test_serialized_parameters_give_same_lists(model):
    recommender, file = make_recommender(EVENT_INDEX, model, NOW), io.BytesIO()
    write_npz(recommender.trained_models, file)
    file.seek(0)
    rows = get_user_indices(EVENT_INDEX, USERS)
    original, restored = (
        recommender.recommend(rows),
        replace(recommender, trained_models=read_npz(file)).recommend(rows),
    )
    assert np.array_equal(original.candidates, restored.candidates)
    assert np.array_equal(original.scores, restored.scores)


def test_reasons_are_short_and_name_no_user_or_sensitive_genre(model):
    recommender = make_recommender(EVENT_INDEX, model, NOW)
    codes = np.unique(recommender.recommend(get_user_indices(EVENT_INDEX, USERS)).reasons)
    reasons = format_reasons(
        codes, recommender.snapshot.context, recommender.settings.serving.sensitive_genres
    ).to_pylist()
    for reason in reasons:
        assert 0 < len(reason) < 100
        assert not {"finance", *USERS} & set(reason.split())


def test_default_list_is_full_and_spans_categories(model):
    recommender = make_recommender(EVENT_INDEX, model, NOW, served=True)
    default = recommender.build_default_list(15)
    [entries] = to_scored_ids(recommender.snapshot.context, default.candidates, default.scores)
    category = {row["id"]: row["category"] for row in ARTICLES}
    assert len(entries) == 15
    assert len({category[id] for id, _ in entries}) == 3


def test_warm_only_model_uses_fallback_for_cold_users(model):
    recommender = make_recommender(EVENT_INDEX, model, NOW)
    cold = np.flatnonzero(~recommender.snapshot.is_warm).astype(np.int32)
    fallback = recommender.recommend(cold).is_fallback
    assert fallback.all() == ("cold" not in get_model_class(model).segments)


def test_lists_exist_without_training_data(model):
    event_index = make_event_index(
        [("a", "x", 2)], [make_article("x", "news", 1), make_article("y", "arts", 1)], [("b", "sports", 1, 1)]
    )
    lists = recommend_by_user(event_index, model, ["a", "b"], at=3)
    assert [id for id, _ in lists["a"]] == ["y"]
    assert {id for id, _ in lists["b"]} == {"x", "y"}


def test_user_who_read_every_candidate_gets_empty_list(model):
    reads = [("all", "x", -0.5), ("all", "y", -0.5), ("stray", "not in the catalog", -0.5)]
    lists = recommend_by_user(
        make_event_index(reads, [make_article("x", "news"), make_article("y", "news")]), model, ["all", "stray"]
    )
    assert lists["all"] == []
    assert {id for id, _ in lists["stray"]} == {"x", "y"}


def test_no_candidates_or_no_users_give_empty_results(model):
    assert recommend_by_user(make_event_index([("a", "x", -30)], [make_article("x", "news", -40)]), model, ["a"]) == {
        "a": []
    }
    assert recommend_by_user(make_event_index(), model, []) == {}
