"""Differential tests of the list rules in ntl.recommend against the Python ranker."""

from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse import csr_array

from ntl_tasks.ranking.constraints import RankingConstraints
from ntl_tasks.ranking.list_rules import apply_list_rules, compute_category_cap
from ntl_tasks.ranking.ranker import Scores, build_candidate_index, rank_candidates
from tests.support.releases import build_daily_spec, execute_sql, fetch_recommendations, publish_test_release


@pytest.fixture(scope="module")
def project(create_project, tmp_path_factory):
    return create_project(tmp_path_factory.mktemp("list_rules"), "")


def set_list_rules(project, k, category_share):
    execute_sql(project, "UPDATE ntl_data.releases SET k = %s, category_share = %s", k, category_share)


def rank_in_python(article_ids, originals, read_originals, k, depth, category_share):
    """Rank `article_ids`, given best first. `originals` maps each id to its duplicate cluster."""
    count, clusters = len(article_ids), [originals[article_id] for article_id in article_ids]
    cluster_indices = np.array([clusters.index(cluster) for cluster in clusters], np.int32)
    categories = np.array([ord(article_id[0]) for article_id in article_ids], np.int32)
    popularity, hashes = np.arange(count, 0, -1.0), np.zeros(count, np.uint64)
    index = build_candidate_index(np.zeros(count, np.int32), popularity, hashes, categories, cluster_indices)
    seen = csr_array([[cluster in read_originals for cluster in clusters]])
    stages = RankingConstraints(k, depth, category_share, cluster_indices).stages
    (ranked,), _ = rank_candidates(index, Scores(np.ones((1, 1))), np.zeros(1, np.int32), hashes[:1], seen, stages)
    return [article_ids[candidate] for candidate in ranked if candidate >= 0]


@given(st.integers(0, 2**32), st.integers(2, 8), st.integers(1, 3), st.sampled_from([0.1, 0.29, 1 / 3, 0.5, 0.7, 1.0]))
def test_padding_equals_the_python_ranker(project, seed, k, page_count, category_share):
    rng = np.random.default_rng(seed)
    # ntl.recommend looks for another category in only six pages of the default list.
    article_ids = [f"{category}{index}" for index, category in enumerate(rng.choice(list("aaaaabbcd"), 6 * k))]
    originals = {}
    for article_id in article_ids:
        is_duplicate = originals and rng.random() < 0.25
        originals[article_id] = str(rng.choice(list(originals.values()))) if is_duplicate else article_id
    read_ids, excluded_ids = (rng.choice(article_ids, size, replace=False).tolist() for size in (2, k))
    read_originals = {originals[article_id] for article_id in read_ids}
    # Stored lists come from the ranker, so they satisfy the rules. The user's is cut short to force padding.
    default_ids = rank_in_python(rng.permutation(article_ids).tolist(), originals, (), 6 * k, 6 * k, 1.0)
    user_ids = rank_in_python(rng.permutation(article_ids).tolist(), originals, read_originals, k, k, category_share)
    user_ids = user_ids[: rng.integers(k + 1)]
    while max(Counter(id_[0] for id_ in user_ids).values(), default=0) > compute_category_cap(k, category_share):
        user_ids.pop()
    options = {"default": default_ids, "duplicates": originals, "seen": {"ann": read_ids}}
    publish_test_release(project, build_daily_spec(), article_ids, {"ann": user_ids}, force=True, **options)
    set_list_rules(project, k, category_share)

    remaining_ids = [id_ for id_ in dict.fromkeys(user_ids + default_ids) if id_ not in excluded_ids]
    expected = rank_in_python(remaining_ids, originals, read_originals, k, k * page_count, category_share)

    assert fetch_recommendations(project, "ann", k * page_count, excluded_ids) == expected


@pytest.mark.parametrize(
    ("k", "share", "cap"), [(100, 0.29, 29), (100, 0.57, 57), (15, 0.5, 7), (3, 1 / 3, 1), (4, 0.1, 1)]
)
def test_category_cap_is_rounded_as_in_python(project, k, share, cap):
    article_ids = [f"{category}{index}" for category in "abcd" for index in range(k)]
    publish_test_release(project, build_daily_spec(), article_ids, {"ann": []}, force=True)
    set_list_rules(project, k, share)
    indices = apply_list_rules(article_ids, [article_id[0] for article_id in article_ids], (), k, share)
    actual = fetch_recommendations(project, "ann", k)
    assert actual == [article_ids[index] for index in indices]
    assert sum(article_id[0] == "a" for article_id in actual) == cap
