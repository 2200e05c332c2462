"""Σ similarity × value and Σ similarity over the k nearest neighbors *that have a rating*. Ties go to the lower row."""

import numpy as np

from ntl_tasks.common.arrays import FloatArray, IntArray
from ntl_tasks.common.jit import jit_compile
from ntl_tasks.common.sparse import KernelCsr
from ntl_tasks.common.top_k import TopKBuffer, create_top_k_buffer, push_candidate

type WeightedSums = tuple[FloatArray, FloatArray]


@jit_compile
def aggregate_pairs(similarities: KernelCsr, values: KernelCsr, pairs: KernelCsr, k: int) -> WeightedSums:
    """For each entry of `pairs`, queries × columns. The other two are queries × neighbors and columns × neighbors."""
    sums, weights = np.zeros(len(pairs.indices)), np.zeros(len(pairs.indices))
    similarity, top_k = np.zeros(similarities.column_count), create_top_k_buffer(k)
    for query in range(len(pairs.indptr) - 1):
        entries = range(similarities.indptr[query], similarities.indptr[query + 1])
        for entry in entries:
            similarity[similarities.indices[entry]] = similarities.data[entry]
        for pair in range(pairs.indptr[query], pairs.indptr[query + 1]):
            column, count, threshold = pairs.indices[pair], 0, 0.0
            for entry in range(values.indptr[column], values.indptr[column + 1]):
                neighbor = values.indices[entry]
                if similarity[neighbor] > threshold:  # neighbors ascend, so one that equals it loses the tie
                    count = push_candidate(top_k, count, k, similarity[neighbor], np.uint64(neighbor), entry)
                    threshold = top_k.score[k - 1] if count == k else threshold
            sums[pair], weights[pair] = _sum_top_k(top_k, count, values.data)
        for entry in entries:
            similarity[similarities.indices[entry]] = 0
    return sums, weights


@jit_compile
def aggregate_all_candidates(left: KernelCsr, right: KernelCsr, left_is_similarity: bool, k: int) -> WeightedSums:
    """Dense, from users × neighbors and neighbors × candidates. One holds similarities, the other values."""
    shape = (len(left.indptr) - 1, right.column_count)
    sums, weights, top_k = np.zeros(shape), np.zeros(shape), create_top_k_buffer(k)
    values = right.data if left_is_similarity else left.data
    for user in range(shape[0]):
        offsets, paths = _sort_paths_by_candidate(left, user, right)
        for candidate in np.flatnonzero(offsets[1:] > offsets[:-1]):
            count = 0
            for path in range(offsets[candidate], offsets[candidate + 1]):
                left_entry, right_entry = paths[path, 0], paths[path, 1]
                similarity = left.data[left_entry] if left_is_similarity else right.data[right_entry]
                value_index = right_entry if left_is_similarity else left_entry
                count = push_candidate(top_k, count, k, similarity, np.uint64(left.indices[left_entry]), value_index)
            sums[user, candidate], weights[user, candidate] = _sum_top_k(top_k, count, values)
    return sums, weights


@jit_compile
def _sort_paths_by_candidate(left: KernelCsr, user: int, right: KernelCsr) -> tuple[IntArray, IntArray]:
    """Counting sort of the pairs (entry of `left`, entry of `right`) that connect `user` to each candidate."""
    offsets = np.zeros(right.column_count + 1, np.int64)
    for neighbor in left.indices[left.indptr[user] : left.indptr[user + 1]]:
        for candidate in right.indices[right.indptr[neighbor] : right.indptr[neighbor + 1]]:
            offsets[candidate + 1] += 1
    offsets = np.cumsum(offsets)
    cursors, paths = offsets.copy(), np.empty((offsets[-1], 2), np.int64)
    for left_entry in range(left.indptr[user], left.indptr[user + 1]):
        for right_entry in range(right.indptr[left.indices[left_entry]], right.indptr[left.indices[left_entry] + 1]):
            path = cursors[right.indices[right_entry]]
            paths[path, 0], paths[path, 1], cursors[right.indices[right_entry]] = left_entry, right_entry, path + 1
    return offsets, paths


@jit_compile
def _sum_top_k(top_k: TopKBuffer, count: int, values: FloatArray) -> tuple[float, float]:
    total = weight = 0.0
    for rank in range(count):
        total, weight = total + top_k.score[rank] * values[top_k.item[rank]], weight + top_k.score[rank]
    return total, weight
