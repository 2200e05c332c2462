import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse import csr_array

from ntl_tasks.ranking.list_rules import apply_list_rules, compute_category_cap
from ntl_tasks.ranking.ranker import Scores, build_candidate_index, rank_candidates


@pytest.mark.parametrize(("length", "share", "expected"), [(15, 0.5, 7), (100, 0.29, 29), (3, 0.1, 1), (15, 1, 15)])
def test_category_cap_is_rounded_down_to_at_least_one(length, share, expected):
    assert compute_category_cap(length, share) == expected


@given(seed=st.integers(0, 2**32), count=st.integers(1, 40), k=st.integers(1, 15), share=st.sampled_from([0.1, 0.5, 1]))
def test_apply_list_rules_equals_the_ranking_kernel(seed, count, k, share):
    rng = np.random.default_rng(seed)
    clusters, categories = rng.integers(0, count, count, np.int32), rng.integers(0, 3, count, np.int32)
    is_seen, popularity = rng.random(count) < 0.1, np.arange(count, 0, -1)
    index = build_candidate_index(categories, popularity, np.arange(count, dtype=np.uint64), categories, clusters)
    rows, seeds, stages = np.zeros(1, np.int32), np.zeros(1, np.uint64), [(k, compute_category_cap(k, share))]
    [ranked], _ = rank_candidates(index, Scores(np.ones((1, 3))), rows, seeds, csr_array(is_seen[None]), stages)
    assert apply_list_rules(clusters, categories, clusters[is_seen], k, share) == ranked[ranked >= 0].tolist()
