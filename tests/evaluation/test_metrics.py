import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse import csr_array

from ntl_tasks.evaluation.metrics import compute_accuracy, find_hits


def compute_metrics(entries, held_out, k=15):
    relevant = csr_array(np.isin(np.arange(40), list(held_out))[None, :])
    hits = find_hits(np.array([[*entries, -1]], np.int32), relevant)
    return {name: values[0] for name, values in compute_accuracy(hits, np.array([len(held_out)]), k).items()}


def test_metrics_for_one_hit_at_rank_two_match_documented_values():
    expected = {"precision": 1 / 15, "recall": 1, "f1": 0.125, "ndcg": 0.6309, "one_call": 1}
    assert compute_metrics(range(15), {1}) == pytest.approx(expected, abs=1e-4)


def test_list_longer_than_k_is_truncated():
    assert compute_metrics(range(30), set(range(30)))["ndcg"] == pytest.approx(1)
    assert compute_metrics(range(30), {15})["one_call"] == 0


def test_precision_of_short_list_divides_by_k():
    assert compute_metrics([3, 4], {3, 4})["precision"] == 2 / 15


def test_empty_list_scores_zero():
    assert set(compute_metrics([], {39}).values()) == {0}


@given(st.lists(st.integers(0, 39), unique=True), st.sets(st.integers(0, 39), min_size=1), st.integers(1, 20))
def test_metrics_equal_their_definitions(entries, held_out, k):
    ranks = [rank for rank, article in enumerate(entries[:k], start=1) if article in held_out]
    precision, recall = len(ranks) / k, len(ranks) / len(held_out)
    ideal = sum(1 / np.log2(1 + rank) for rank in range(1, min(k, len(held_out)) + 1))
    assert compute_metrics(entries, held_out, k) == pytest.approx(
        {
            "precision": precision,
            "recall": recall,
            "f1": 2 * precision * recall / (precision + recall) if ranks else 0,
            "ndcg": sum(1 / np.log2(1 + rank) for rank in ranks) / ideal,
            "one_call": bool(ranks) * 1.0,
        }
    )
