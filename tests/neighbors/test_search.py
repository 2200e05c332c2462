import math

import numpy as np
import pytest
import scipy.sparse
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy.sparse import csr_array

from ntl_tasks.neighbors.quantized import TILE_SIZE
from ntl_tasks.neighbors.search import NeighborIndex, find_duplicate_rows, find_nearest_neighbors


def to_csr(rows):
    return csr_array(np.asarray(rows, np.float32))


def to_lists(result):
    assert result.dtype == np.float64
    return [
        list(zip(result.indices[start:stop].tolist(), result.data[start:stop].tolist(), strict=True))
        for start, stop in zip(result.indptr[:-1], result.indptr[1:], strict=True)
    ]


def search_neighbors(queries, profiles, k, min_similarity):
    result = find_nearest_neighbors(to_csr(queries), NeighborIndex.from_matrix(to_csr(profiles)), k, min_similarity)
    assert result.shape == (len(queries), len(profiles))
    return to_lists(result)


def search_brute_force(queries, profiles, k, min_similarity):
    """Compute equation 1 for every pair, in Python's exact integers."""

    def compute_dot(left, right):
        return sum(a * b for a, b in zip(left, right, strict=True))

    def find_neighbors(query):
        cosines = [
            (
                row,
                round(
                    math.sqrt(compute_dot(query, other) ** 2 / (compute_dot(query, query) * compute_dot(other, other)))
                    * 1e12
                )
                / 1e12,
            )
            for row, other in enumerate(profiles.tolist())
            if any(query) and any(other)
        ]
        matches = [(row, cosine) for row, cosine in cosines if cosine >= min_similarity]
        return sorted(sorted(matches, key=lambda pair: (-pair[1], pair[0]))[:k])

    return [find_neighbors(query) for query in queries.tolist()]


def test_search_returns_the_cosines_of_a_known_example():
    warm = [[4, 2, 0], [0, 1, 0], [0, 0, 5]]
    assert search_neighbors([[2, 1, 0]], warm, 100, 0.1) == [[(0, 1.0), (1, 0.4472135955)]]
    assert search_neighbors([[2, 1, 0]], warm, 1, 0.1) == [[(0, 1.0)]]


def test_zero_threshold_matches_orthogonal_rows_but_not_empty_rows():
    assert search_neighbors([[0, 0], [1, 0]], [[0, 0], [0, 3], [2, 0]], 5, 0) == [[], [(1, 0.0), (2, 1.0)]]


def test_row_of_stored_zeros_is_treated_as_empty():
    stored_zero = csr_array((np.zeros(1, np.float32), [0], [0, 1]), shape=(1, 2))
    assert find_nearest_neighbors(stored_zero, NeighborIndex.from_matrix(to_csr([[1, 0]])), 5, 0).nnz == 0
    assert find_nearest_neighbors(to_csr([[1, 0]]), NeighborIndex.from_matrix(stored_zero), 5, 0).nnz == 0


def test_cosine_equal_to_the_threshold_is_included():
    assert search_neighbors([[1, 0, 0, 0]], [[1, 1, 1, 1], [1, 1, 1, 2]], 5, 0.5) == [[(0, 0.5)]]


def test_cosines_closer_than_float32_precision_are_ordered_exactly():
    profiles = [[5000 + row, 1] for row in range(4 * TILE_SIZE)]
    assert [row for row, _ in search_neighbors([[1, 0]], profiles, 3, 0.1)[0]] == [
        4 * TILE_SIZE - 3,
        4 * TILE_SIZE - 2,
        4 * TILE_SIZE - 1,
    ]


def test_thousands_of_ties_are_broken_by_lowest_row():
    profiles = [[row % 700 + 1, 0] for row in range(6 * TILE_SIZE)]
    assert search_neighbors([[3, 0]], profiles, 4, 0.1) == [[(row, 1.0) for row in range(4)]]


@given(st.data(), st.integers(0, 6), st.integers(1, 12), st.sampled_from([0, 0.1, 0.5, 0.8, 1]))
def test_small_search_equals_brute_force(data, genres, k, min_similarity):
    queries, profiles = (
        data.draw(arrays(np.int64, (data.draw(st.integers(0, max_rows)), genres), elements=st.integers(0, 3)))
        for max_rows in (6, 40)
    )
    assert search_neighbors(queries, profiles, k, min_similarity) == search_brute_force(
        queries, profiles, k, min_similarity
    )


@given(
    seed=st.integers(0, 2**32),
    genres=st.sampled_from([2, 5, 39, 90]),
    density=st.sampled_from([0.02, 0.2, 1]),
    counts=st.sampled_from([(1, 2), (1, 5), (1, 3000), (200, 210)]),
    k=st.sampled_from([1, 2, 5, 100]),
    min_similarity=st.sampled_from([0, 0.1, 0.9]),
)
def test_search_over_many_tiles_equals_brute_force(seed, genres, density, counts, k, min_similarity):
    rng = np.random.default_rng(seed)
    shape = (3 + rng.integers(5 * TILE_SIZE, 7 * TILE_SIZE), genres)
    users = rng.integers(*counts, shape) * (rng.random(shape) < density)
    assert search_neighbors(users[:3], users[3:], k, min_similarity) == search_brute_force(
        users[:3], users[3:], k, min_similarity
    )


@pytest.mark.parametrize("thread_count", ["1", "3"])
def test_neighbors_are_independent_of_other_queries_and_thread_count(monkeypatch, thread_count):
    users = np.random.default_rng(0).poisson(0.3, (12_000, 30))
    queries, profiles = users[:9000], users[9000:]
    monkeypatch.setattr("ntl_tasks.neighbors.search.get_thread_count", lambda: int(thread_count))
    batched = search_neighbors(queries, profiles, 5, 0.1)
    assert batched[::150] == [search_neighbors([query], profiles, 5, 0.1)[0] for query in queries[::150]]


def test_tens_of_thousands_of_genres_need_no_dense_matrix():
    rng = np.random.default_rng(0)
    users, genres = 200_000, 20_000  # 16 GB if dense
    coordinates = np.arange(users).repeat(3), rng.integers(genres, size=3 * users)
    profiles = scipy.sparse.coo_array((np.ones(3 * users, np.float32), coordinates)).tocsr()
    result = find_nearest_neighbors(profiles[:50], NeighborIndex.from_matrix(profiles), 200, 0.1)
    assert result.diagonal().tolist() == [1.0] * 50
    assert np.array_equal(result.indices, (profiles[:50] @ profiles.T).sorted_indices().indices)


# 1 and 1.5 have the same hash, so only the row comparison distinguishes them.
@given(arrays(np.float32, st.tuples(st.integers(0, 60), st.integers(1, 3)), elements=st.sampled_from([0, 1, 1.5, 2])))
def test_find_duplicate_rows_returns_first_equal_row_and_earlier_count(dense):
    rows = dense.tolist()
    first_rows, earlier_counts = find_duplicate_rows(csr_array(dense))
    assert first_rows.tolist() == [rows.index(row) for row in rows]
    assert earlier_counts.tolist() == [rows[:index].count(row) for index, row in enumerate(rows)]
