"""Late exports, clock skew, fake ids and placeholder titles do not change what is served."""

import random

import pytest

from ntl_tasks.common.timestamps import HOUR_US, MIN_TIMESTAMP
from ntl_tasks.config import Settings
from ntl_tasks.data.context import Horizon
from ntl_tasks.data.snapshot import build_snapshot
from ntl_tasks.models.blend import scorer, training
from ntl_tasks.models.trainer import train_models
from ntl_tasks.ranking.constraints import RankingConstraints
from ntl_tasks.serving.recommender import BatchRecommender
from tests.support.factories import (
    MIDNIGHT,
    get_user_indices,
    hour_to_timestamp,
    make_article,
    make_event_index,
    recommend_by_user,
    to_scored_ids,
)

NOON = 12
ARTICLES = [make_article(f"a{index}", f"c{index % 4}", index / 2 - 60) for index in range(140)]
TARGET_ARTICLE = make_article("junk", "c0", 2)
INSTALLS = [("newcomer", "sports", 1)]


def generate_reads():
    """About 120 reads an hour from hour -58 to noon, a fifth of them by ids that are seen once."""
    rng, reads = random.Random(0), []
    for index in range(8400):
        read_at = -58 + index / 120
        published = [row for row in ARTICLES if read_at - 20 < row["at"] < read_at]
        user = f"visitor{index}" if index % 5 == 0 else f"user{rng.randrange(600)}"
        reads.append(
            (user, rng.choices(published, [1 + int(row["id"][1:]) % 3 for row in published])[0]["id"], read_at)
        )
    return reads


READS = generate_reads()
LATE_READS = [read for read in READS if read[2] < NOON - 1.5]


@pytest.fixture(scope="module")
def rank_for_cold_user():
    """Return the cold user's list at noon. Every variant below shares the reads before midnight, and so one fit."""
    settings = Settings()
    articles, noon = [*ARTICLES, TARGET_ARTICLE], hour_to_timestamp(NOON)
    trained = train_models(make_event_index(READS, articles, INSTALLS), MIDNIGHT, ["trending", "blend"], settings)

    def rank_articles(model, reads, lag_us=0):
        event_index = make_event_index(reads, articles, INSTALLS).select_window(MIN_TIMESTAMP, noon - lag_us)
        snapshot = build_snapshot(event_index, noon, settings, trained.matrices.vocabulary)
        constraints = RankingConstraints.create_unconstrained(snapshot.context, settings)
        recommender = BatchRecommender(model, trained, snapshot, constraints, settings)
        lists = recommender.recommend(get_user_indices(event_index, ["newcomer"]))
        return to_scored_ids(snapshot.context, lists.candidates, lists.scores)[0]

    return rank_articles


@pytest.mark.parametrize("model", ["trending", "blend"])
def test_serving_a_late_export_equals_the_replay_with_that_lag(rank_for_cold_user, model):
    served = rank_for_cold_user(model, LATE_READS)
    assert served == rank_for_cold_user(model, READS, lag_us=3 * HOUR_US // 2)
    assert served[0][1] > 0


@pytest.mark.parametrize("model", ["trending", "blend"])
@pytest.mark.parametrize("skewed_hours", [(11.99,), (11.9, 11.9, 11.9), (11.2, 11.6, 11.8, 11.95, 11.99)])
def test_reads_from_skewed_clocks_change_no_list(rank_for_cold_user, model, skewed_hours):
    skewed_reads = [(f"fast clock {index}", "junk", hour) for index, hour in enumerate(skewed_hours)]
    expected = rank_for_cold_user(model, LATE_READS)
    assert rank_for_cold_user(model, LATE_READS + skewed_reads) == expected
    assert "junk" not in dict(expected)


@pytest.mark.parametrize("model", ["trending", "blend"])
@pytest.mark.parametrize(("id_count", "span_hours"), [(20, 0.03), (200, 0.5), (200, 8)])
def test_new_ids_that_read_one_article_do_not_promote_it(rank_for_cold_user, model, id_count, span_hours):
    fakes = [(f"fake{index}", "junk", 11.99 - span_hours * index / id_count) for index in range(id_count)]
    assert rank_for_cold_user(model, READS + fakes) == rank_for_cold_user(model, READS)


def test_burst_of_new_ids_does_not_promote_an_article_that_had_real_readers(rank_for_cold_user):
    real = [(f"user{index}", "junk", 2.5 + index / 40) for index in range(80)]
    fakes = [(f"fake{index}", "junk", 11.95) for index in range(40)]
    assert "junk" not in dict(rank_for_cold_user("trending", READS + real + fakes))


@pytest.mark.parametrize("model", ["trending", "blend"])
def test_breaking_story_with_new_and_established_readers_ranks_first(rank_for_cold_user, model):
    readers = [f"user{index}" for index in range(100)] + [f"stranger{index}" for index in range(100)]
    reads = [(user, "junk", 11.5 + index % 100 / 250) for index, user in enumerate(readers)]
    assert rank_for_cold_user(model, READS + reads)[0][0] == "junk"


@pytest.mark.parametrize(
    ("title", "article_count"), [("Untitled", 2), ("The Daily Planet", 4), ("The Daily Planet", 140)]
)
@pytest.mark.parametrize("model", ["trending", "content"])
def test_one_title_on_every_article_gives_the_lists_of_no_titles(model, title, article_count):
    articles, reads = ARTICLES[-article_count:], [("ann", "a139", 11)]
    titled = [row | {"title": title} for row in articles]
    expected = recommend_by_user(make_event_index(reads, articles), model, ["ann"], NOON, served=True)
    assert recommend_by_user(make_event_index(reads, titled), model, ["ann"], NOON, served=True) == expected
    assert expected["ann"]


def test_recurring_title_is_a_new_story_each_day():
    briefings = [make_article(f"day{day}", "news", 6 - 24 * day, title="Morning briefing") for day in range(3)]
    others = [make_article(name, "news", 1, title=name) for name in ("storm", "budget")]
    event_index = make_event_index([("ann", "day1", -10), ("ann", "day2", -30)], briefings + others)
    settings = Settings(serving={"candidate_hours": 168})
    assert "day0" in dict(recommend_by_user(event_index, "trending", ["ann"], 6.5, settings, served=True)["ann"])


def test_training_hours_have_the_candidates_of_serving_when_articles_are_withdrawn(monkeypatch):
    event_index = make_event_index(READS, [row | {"withdrawn_at": row["at"] + 2} for row in ARTICLES])
    contexts, build_features = [], training.build_article_features

    def record_context(context, *arguments):
        contexts.append(context)
        return build_features(context, *arguments)

    monkeypatch.setattr(training, "build_article_features", record_context)
    monkeypatch.setattr(scorer, "build_article_features", record_context)
    monkeypatch.setattr(training, "_HOUR_COUNT_RANGE", (4, 4))
    train_models(event_index, MIDNIGHT, ["blend"], Settings())
    hour_contexts = [context for context in contexts if context.horizon == Horizon.HOUR]
    assert hour_contexts
    for context in hour_contexts:
        served = build_snapshot(event_index, context.as_of, Settings()).context
        assert set(context.articles.hashes[context.candidates]) == set(served.articles.hashes[served.candidates])
