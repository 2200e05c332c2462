from collections import Counter

import numpy as np
import pytest

from ntl_tasks.config import Settings
from ntl_tasks.errors import NtlError
from ntl_tasks.models.ntl import find_neighborhoods
from ntl_tasks.serving.release_builder import ReleaseBuilder, get_served_models
from tests.support.factories import make_article, make_event_index, make_recommender, recommend_by_user
from tests.support.synthetic_logs import generate_logs

PAPER = {"cold_model": "ntl_c2", "warm_model": "poprank_c2"}
HEADLINE = "Storm closes every road into the old harbor town overnight"


def make_sport_heavy_index(others):
    articles = [make_article(f"sport{n}", "sport") for n in range(40)] + [
        make_article(f"arts{n}", "arts") for n in range(others)
    ]
    return make_event_index([("a", "old", -30)], [make_article("old", "sport", -40), *articles])


@pytest.mark.parametrize(("others", "share", "sport"), [(0, 0.5, 15), (3, 0.5, 12), (20, 0.5, 8), (20, 1, 15)])
def test_category_cap_applies_while_other_categories_have_candidates(others, share, sport):
    settings = Settings(serving={"max_category_share": share})
    entries = recommend_by_user(make_sport_heavy_index(others), "poprank_c1", ["a"], settings=settings, served=True)[
        "a"
    ]
    assert Counter(id[:4] for id, _ in entries[:15])["spor"] == sport  # of two categories, one must get the odd slot


def test_served_list_excludes_duplicates_and_read_clusters():
    articles = [
        make_article("x", "news", title=HEADLINE),
        make_article("y", "news", title=HEADLINE),
        make_article("z", "news"),
    ]
    event_index = make_event_index([("reader", "x", -0.5)], articles, [("new", "sports", 1)])
    lists = recommend_by_user(event_index, "random", ["reader", "new"], served=True)
    assert [id for id, _ in lists["reader"]] == ["z"]
    assert len(lists["new"]) == 2


def test_tie_order_depends_on_user_and_seed():
    event_index = make_event_index(
        articles=[make_article(f"x{n}", "news") for n in range(50)], installs=[("a", "g", 1), ("b", "g", 1)]
    )
    lists = recommend_by_user(event_index, "random", ["a", "b"])
    assert lists["a"] != lists["b"]
    assert lists["a"] != recommend_by_user(event_index, "random", ["a"], settings=Settings(seed=1))["a"]


@pytest.mark.parametrize("shards", [1, 3])
def test_every_known_user_is_in_one_batch(shards):
    reads, articles, installs = generate_logs()
    settings = Settings(serving=PAPER, pipeline={"shards": shards})
    recommender = make_recommender(make_event_index(reads, articles, installs), "ntl_c2", settings=settings)
    builder = ReleaseBuilder(recommender.trained_models, recommender.snapshot, settings)
    batches = [
        builder.build_batch(
            users, find_neighborhoods(recommender.trained_models, recommender.snapshot, users, settings)
        )
        for users in builder.user_batches
    ]

    warm = {user for user, _, at in reads if at < 0}
    known = warm | {user for user, genre, _, at in installs if at < 0 and genre != "tools"}
    assert sorted(user for batch in batches for user in batch.user_ids.to_pylist()) == sorted(known)
    assert {user for batch in batches for user in batch.neighborhoods.user_ids.to_pylist()} == known - warm
    assert all(np.isin(batch.lists.reasons, batch.reason_codes).all() for batch in batches)
    assert (builder.build_metadata().known_user_count, builder.build_metadata().batch_count) == (len(known), 2 * shards)


def test_model_is_rejected_for_unsupported_segment():
    with pytest.raises(NtlError, match="warm_model cannot be ntl_c2"):
        get_served_models(Settings(serving={"warm_model": "ntl_c2"}))
