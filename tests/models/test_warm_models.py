"""Properties of the four warm-user models, with reads and with ratings."""

import io
import random
from dataclasses import replace

import numpy as np
import pytest

from ntl_tasks.store.npz import read_npz, write_npz
from tests.support.factories import (
    get_user_indices,
    make_article,
    make_event_index,
    make_recommender,
    recommend_by_user,
)

pytestmark = pytest.mark.parametrize("model", ["content", "user_knn", "item_knn", "svd"])

CLUSTERS = ("red", "blue")
CATALOG = [
    make_article(f"{cluster} {n}", "news", -200 if n < 15 else 1, title=f"{cluster} story w{n}")
    for cluster in CLUSTERS
    for n in range(20)
]


def generate_clustered_reads(rate, users=80):
    """Users read only their own cluster, or rate both and prefer their own. Articles 15 to 19 follow the fit."""
    rng, reads = random.Random(0), []
    for number in range(users):
        own = CLUSTERS[number % 2]
        for row in CATALOG:
            liked = row["id"].startswith(own)
            if rng.random() < 0.5 and (rate or liked):
                rating = rng.choice([4, 5] if liked else [0, 1]) if rate else None
                reads.append((f"u{number}", row["id"], row["at"] + 1, rating))
    return reads


def get_top_clusters(reads, model):
    return [
        id.split()[0] for id, _ in recommend_by_user(make_event_index(reads, CATALOG), model, ["me"], at=4)["me"][:5]
    ]


def test_read_after_fit_recommends_articles_newer_than_fit(model):
    assert get_top_clusters([*generate_clustered_reads(rate=False), ("me", "blue 3", 3)], model) == ["blue"] * 5


@pytest.mark.parametrize("liked", CLUSTERS)
def test_new_user_ratings_determine_list(model, liked):
    own_reads = [("me", f"{cluster} {n}", 3, 5 if cluster == liked else 0) for cluster in CLUSTERS for n in range(4)]
    assert get_top_clusters(generate_clustered_reads(rate=True) + own_reads, model) == [liked] * 5


def test_user_with_few_ratings_is_scored_from_reads_except_disliked(model):
    disliked = [("me", f"red {n}", 3, 1) for n in range(3)]
    others = [("me", "blue 0", 3, 5), *(("me", f"blue {n}", 3) for n in range(1, 6))]
    reads = [*generate_clustered_reads(rate=False), ("u0", "red 0", -30, 2), ("u2", "red 0", -30, 4)]
    lists = [
        recommend_by_user(make_event_index(reads + own_reads, CATALOG), model, ["me"], at=4)
        for own_reads in (others, others + disliked)
    ]
    assert lists[0] == lists[1]
    assert lists[0]["me"][0][0].startswith("blue")


def test_equal_ratings_count_as_plain_reads(model):
    reads = generate_clustered_reads(rate=False)
    thumbs_up = [(*read[:3], 1) for read in reads]
    plain, rated = (
        recommend_by_user(make_event_index(subset, CATALOG), model, ["u0", "u1"], at=4) for subset in (reads, thumbs_up)
    )
    assert plain == rated


def test_user_without_signal_gets_fallback(model):
    event_index = make_event_index([*generate_clustered_reads(rate=False), ("me", "not in the catalog", -3)], CATALOG)
    assert make_recommender(event_index, model, 4).recommend(
        get_user_indices(event_index, ["me", "u0"])
    ).is_fallback.tolist() == [
        True,
        False,
    ]


@pytest.mark.parametrize("rate", [False, True])
def test_scores_are_bit_identical_across_blocks_threads_and_serialization(model, rate, monkeypatch):
    event_index = make_event_index(generate_clustered_reads(rate, users=600), CATALOG)
    rows = np.arange(600, dtype=np.int32)
    monkeypatch.setattr("ntl_tasks.common.parallel.get_thread_count", lambda: 1)
    together = make_recommender(event_index, model, 4).recommend(rows)
    monkeypatch.undo()
    recommender, file = make_recommender(event_index, model, 4), io.BytesIO()
    write_npz(recommender.trained_models, file)
    file.seek(0)
    recommender = replace(recommender, trained_models=read_npz(file))
    for subset in (rows[::-7], rows[70:71], rows[:0]):
        separate = recommender.recommend(subset)
        assert np.array_equal(separate.scores, together.scores[subset])
        assert np.array_equal(separate.reasons, together.reasons[subset])


def test_old_candidate_is_scored_from_its_recent_readers_alone(model):
    catalog = [make_article("mine", "news", -90), make_article("faded", "old", -90), make_article("fresh", "news", 1)]
    reads = [(f"u{n}", name, -80) for n in range(30) for name in ("mine", "faded")]
    reads += [("u0", "faded", 2), *((f"u{n}", "fresh", 2) for n in range(1, 9)), ("me", "mine", 3)]
    assert recommend_by_user(make_event_index(reads, catalog), model, ["me"], at=4)["me"][0][0] == "fresh"
