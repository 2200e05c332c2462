import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ntl_tasks.common.top_k import create_top_k_buffer, prune_below_threshold, select_top_k


@settings(max_examples=300)
@given(
    seed=st.integers(0, 2**32),
    count=st.integers(0, 140) | st.just(1000),
    k=st.sampled_from([1, 15, 30, 64, 100]),
    distinct_count=st.sampled_from([1, 3, 10**6]),
    skew=st.sampled_from([1, 21]),
)
def test_select_top_k_equals_a_full_sort_with_any_ties(seed, count, k, distinct_count, skew):
    rng, top = np.random.default_rng(seed), create_top_k_buffer(count)
    scores, keys = (rng.integers(0, distinct_count, count) / distinct_count - 0.3) ** skew, rng.permutation(count)
    top.score[:count], top.tie_break_key[:count], top.item[:count] = scores, keys, np.arange(count)
    result_count = select_top_k(top, count, k)
    expected = np.lexsort((keys, -scores))[:k]
    assert top.item[:result_count].tolist() == expected.tolist()
    assert top.score[:result_count].tolist() == scores[expected].tolist()


@pytest.mark.parametrize("min_score", [-300, -100, 0])
def test_pruning_keeps_the_top_k_and_few_more_for_scores_of_any_sign(min_score):
    top = create_top_k_buffer(200)
    top.score[:200] = min_score + np.random.default_rng(0).permutation(200)
    result_count = prune_below_threshold(top, 200, 15)
    assert 15 <= result_count <= 20
    assert sorted(top.score[:result_count]) == list(range(min_score + 200 - result_count, min_score + 200))
