import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse import csr_array

from ntl_tasks.neighbors.sparse_cosines import build_cosine_index, compute_top_k_cosines


@given(seed=st.integers(0, 2**32), k=st.sampled_from([1, 30, 400, None]))
def test_top_k_cosines_are_the_highest_positive_with_ties_to_the_lower_column(seed, k):
    rng = np.random.default_rng(seed)
    matrix = rng.integers(-1, 3, (8, 2000)) * (rng.random((8, 2000)) < 0.4) * 1.0  # few distinct values, for ties
    norms, queries = np.linalg.norm(matrix, axis=0), np.arange(5)
    actual = compute_top_k_cosines(
        csr_array(matrix.T[queries]), norms[queries], build_cosine_index(csr_array(matrix)), queries, k
    ).toarray()
    for query in queries:
        expected = np.round(matrix[:, query] @ matrix / np.maximum(norms[query] * norms, 1e-9), 12).clip(0)
        expected[query] = 0
        expected[np.argsort(-expected, kind="stable")[k or len(expected) :]] = 0
        assert actual[query] == pytest.approx(expected, abs=2e-12)
