"""Top-k selection from a stream of scored items, for use inside compiled kernels."""

from typing import NamedTuple

import numpy as np

from ntl_tasks.common.arrays import FloatArray, HashArray, IndexArray
from ntl_tasks.common.jit import jit_compile, jit_inline

_MAX_RANK_SORT_SIZE = 64  # a rank sort takes quadratic time
_VECTOR_WIDTH = 32  # entries per iteration of a vectorized loop. Inputs are padded to avoid a scalar remainder loop
_PRUNE_SLACK, _MAX_BISECTIONS = 5, 12


class TopKBuffer(NamedTuple):
    """Parallel arrays of entries. The top k are ordered by descending score, then ascending tie-break key."""

    score: FloatArray
    tie_break_key: HashArray
    item: IndexArray
    ranks: IndexArray  # scratch: the number of entries that outrank each one


@jit_compile
def create_top_k_buffer(capacity: int) -> TopKBuffer:
    size, ranks = max(capacity + _VECTOR_WIDTH, 2 * _MAX_RANK_SORT_SIZE), np.empty(_MAX_RANK_SORT_SIZE, np.int32)
    return TopKBuffer(np.empty(size), np.empty(size, np.uint64), np.empty(size, np.int32), ranks)


@jit_inline
def push_candidate(top: TopKBuffer, count: int, k: int, score: float, key: np.uint64, item: int) -> int:
    """Insert `item` among the `count` sorted entries of `top`, keep at most `k`, and return the new count."""
    scores, keys, items, _ = top
    last = np.uint64(k - 1)  # unsigned indices avoid numba's check for negative ones
    if count == k and not _is_better(score, key, scores[last], keys[last]):
        return count
    index = np.uint64(min(count, k - 1))
    while index > 0:
        previous = index - np.uint64(1)
        if not _is_better(score, key, scores[previous], keys[previous]):
            break
        scores[index], keys[index], items[index] = scores[previous], keys[previous], items[previous]
        index = previous
    scores[index], keys[index], items[index] = score, key, item
    return min(count + 1, k)


@jit_inline
def select_top_k(top: TopKBuffer, count: int, k: int) -> int:
    """Sort the best `k` of the first `count` entries, which are unordered, to the front. Return min(count, k).

    Insertion sort is slow for its unpredictable branches. A rank sort has none, and is vectorized.
    """
    scores, keys, items, ranks = top
    if count > max(k, _VECTOR_WIDTH):
        count = prune_below_threshold(top, count, k)
    result_count = min(count, k)
    if count > _MAX_RANK_SORT_SIZE:
        for index in range(count):
            push_candidate(top, min(index, k), k, scores[index], keys[index], items[index])
        return result_count
    padded_count = _pad_scores(scores, count, -np.inf)
    for index in range(count):
        score, key, rank = scores[index], keys[index], 0
        for other in range(padded_count):
            rank += _is_better(scores[other], keys[other], score, key)
        ranks[index] = rank  # moving the entry here would make each iteration depend on the previous one
    # Scatter the entries by rank into the second half of the buffer, then copy them to the front.
    for index in range(count):
        target = np.uint64(_MAX_RANK_SORT_SIZE + ranks[index])
        scores[target], keys[target], items[target] = scores[index], keys[index], items[index]
    for index in range(result_count):
        source = _MAX_RANK_SORT_SIZE + index
        scores[index], keys[index], items[index] = scores[source], keys[source], items[source]
    return result_count


@jit_inline
def prune_below_threshold(top: TopKBuffer, count: int, k: int) -> int:
    """Of the first `count` entries keep the top `k` by score, their ties and usually few more. Return how many."""
    if count <= k + _PRUNE_SLACK:
        return count
    scores, keys, items, _ = top
    threshold, size = _find_threshold(scores, count, k), np.uint64(0)
    for index in range(count):
        score = scores[index]
        scores[size], keys[size], items[size] = score, keys[index], items[index]
        size += np.uint64(score >= threshold)
    return np.int64(size).item()


@jit_inline
def _find_threshold(scores: FloatArray, count: int, k: int) -> float:
    low, high = _find_min_max(scores, count)
    padded_count = _pad_scores(scores, count, -np.inf)
    for _ in range(_MAX_BISECTIONS):
        middle, above_count = (low + high) / 2, 0
        for index in range(padded_count):
            above_count += scores[index] >= middle
        low, high = (middle, high) if above_count >= k else (low, middle)
        if k <= above_count <= k + _PRUNE_SLACK:
            break
    return low


@jit_inline
def _find_min_max(scores: FloatArray, count: int) -> tuple[float, float]:
    """Compare the scores as integers, since the compiler does not vectorize a maximum of floats."""
    low = high = _to_sortable(np.float64(scores[0]).view(np.int64))
    for index in range(_pad_scores(scores, count, scores[0])):
        key = _to_sortable(np.float64(scores[index]).view(np.int64))
        low, high = min(low, key), max(high, key)
    return np.int64(_to_sortable(low)).view(np.float64), np.int64(_to_sortable(high)).view(np.float64)


@jit_inline
def _to_sortable(bits: np.int64) -> np.int64:
    """Map a float's bits to an integer that sorts as the float does. The function is its own inverse."""
    return np.int64(bits ^ ((bits >> 63) & (2**63 - 1)))


@jit_inline
def _pad_scores(scores: FloatArray, count: int, fill_value: float) -> np.uint64:
    """Pad `scores[:count]` to a multiple of the vector width, and return the padded length."""
    for offset in range(_VECTOR_WIDTH):
        scores[np.uint64(count + offset)] = fill_value
    return np.uint64((count + _VECTOR_WIDTH - 1) // _VECTOR_WIDTH * _VECTOR_WIDTH)


@jit_inline
def _is_better(score: float, key: np.uint64, other_score: float, other_key: np.uint64) -> np.bool_:
    return (score > other_score) | ((score == other_score) & (key < other_key))
