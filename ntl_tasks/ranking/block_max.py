"""Block-max pruning, the ranker's inner loop: one scan for a user's top-k candidates that the list rules allow.

A block is a run of groups. It is skipped if the user's maximum score in it is below the k-th best score so far.
"""

from typing import NamedTuple

import numpy as np

from ntl_tasks.common.arrays import BoolArray, FloatArray, HashArray, IndexArray, IntArray
from ntl_tasks.common.hashing import mix_hash
from ntl_tasks.common.jit import jit_inline
from ntl_tasks.common.top_k import TopKBuffer, prune_below_threshold, push_candidate, select_top_k

GROUPS_PER_BLOCK = 64
_MAX_PUSHED_TIES = 8  # a longer run of tied candidates is sampled
_TIE_CHUNK_SIZE = 128  # tie-break keys that one vectorized loop computes


class CandidateIndex(NamedTuple):
    """The block-max top-k index. Group g is group_offsets[g]:group_offsets[g + 1] of the sorted arrays."""

    group: IndexArray  # by candidate, like the next four
    popularity: FloatArray
    hashes: HashArray
    category: IndexArray
    duplicate_cluster: IndexArray
    group_offsets: IntArray
    sorted_candidates: IndexArray  # by group, then descending popularity, like the next three
    sorted_popularity: FloatArray
    sorted_hashes: HashArray
    tie_ends: IntArray  # the end of the run of equal popularity
    group_order: IntArray  # the non-empty groups by descending maximum popularity, like the next two
    group_max_popularity: FloatArray
    group_category: IndexArray  # the category of all the group's candidates, or -1 if they differ
    block_category: IndexArray  # likewise for each block


class RankingState(NamedTuple):
    """One user's scores, and the state of the list rules for their partial list."""

    seed: np.uint64
    affinity: FloatArray
    extra_candidates: IntArray
    extra_scores: FloatArray
    block_max_scores: FloatArray  # without extra scores
    has_extra: BoolArray  # by candidate
    excluded_clusters: BoolArray
    category_counts: IntArray


@jit_inline
def compute_block_maxima(groups: IntArray, max_popularity: FloatArray, affinity: FloatArray, out: FloatArray) -> None:
    for block in range(len(out)):
        maximum, start = -np.inf, block * GROUPS_PER_BLOCK
        for position in range(np.uint64(start), np.uint64(min(start + GROUPS_PER_BLOCK, len(groups)))):
            score = affinity[np.uint64(groups[position])] * max_popularity[position]
            maximum = score if score > maximum else maximum
        out[block] = maximum


@jit_inline
def get_cluster_and_category(index: CandidateIndex, candidate: int) -> tuple[np.uint32, np.uint32]:
    row = np.uint32(candidate)  # unsigned indices avoid numba's check for negative ones
    return np.uint32(index.duplicate_cluster[row]), np.uint32(index.category[row])


@jit_inline
def _is_allowed(index: CandidateIndex, state: RankingState, cap: int, candidate: int) -> bool:
    cluster, category = get_cluster_and_category(index, candidate)
    return (not state.excluded_clusters[cluster]) & (state.category_counts[category] < cap)


@jit_inline
def scan_top_k(index: CandidateIndex, state: RankingState, length: int, cap: int, k: int, top: TopKBuffer) -> int:
    """Write to `top` the best `k` candidates allowed after `length` list entries, and return their count."""
    count = _scan_extras(index, state, length, cap, k, top)
    threshold = top.score[k - 1] if count == k else -np.inf

    # Scanning the user's best block first raises the threshold at once, so that most others are skipped.
    best_block, best_score = 0, -np.inf
    for block, category in enumerate(index.block_category):
        if state.block_max_scores[block] > best_score and (category < 0 or state.category_counts[category] < cap):
            best_block, best_score = block, state.block_max_scores[block]
    if best_score < threshold:
        return count
    _set_flags(state.has_extra, state.extra_candidates, True)
    for step in range(len(state.block_max_scores)):
        block = best_block if step == 0 else 0 if step == best_block else step
        category = index.block_category[block]
        threshold = top.score[k - 1] if count == k else threshold
        if state.block_max_scores[block] >= threshold and (category < 0 or state.category_counts[category] < cap):
            count = _scan_block(index, state, block, cap, k, top, count)
    _set_flags(state.has_extra, state.extra_candidates, False)
    return count


@jit_inline
def _set_flags(flags: BoolArray, indices: IntArray, value: bool) -> None:
    for index in indices:
        flags[index] = value


@jit_inline
def _scan_extras(index: CandidateIndex, state: RankingState, length: int, cap: int, k: int, top: TopKBuffer) -> int:
    """Select among the candidates with an extra score, checking only the highest against the list rules."""
    extra_count, check_count = len(state.extra_candidates), k + 2 * length
    while True:
        for entry in range(np.uint64(extra_count)):
            top.score[entry], top.item[entry] = state.extra_scores[entry], state.extra_candidates[entry]
        if state.affinity.any():  # the kNN models have only extra scores, and a plain copy is vectorized
            for entry, candidate in enumerate(state.extra_candidates):
                top.score[entry] += state.affinity[np.uint32(index.group[candidate])] * index.popularity[candidate]
        remaining_count, allowed_count = prune_below_threshold(top, extra_count, check_count), np.uint64(0)
        for position in range(remaining_count):
            candidate = np.uint32(top.item[position])
            top.score[allowed_count], top.item[allowed_count] = top.score[position], candidate
            top.tie_break_key[allowed_count] = mix_hash(state.seed ^ index.hashes[candidate])
            allowed_count += np.uint64(_is_allowed(index, state, cap, candidate))
        if allowed_count >= k or remaining_count == extra_count:
            return select_top_k(top, np.int64(allowed_count).item(), k)
        check_count = 4 * remaining_count


@jit_inline
def _scan_block(
    index: CandidateIndex, state: RankingState, block: int, cap: int, k: int, top: TopKBuffer, count: int
) -> int:
    threshold = top.score[k - 1] if count == k else -np.inf
    first, last = block * GROUPS_PER_BLOCK, min((block + 1) * GROUPS_PER_BLOCK, len(index.group_order))
    best_position, best_score = first, -np.inf
    if count < k:
        for position in range(first, last):
            score = state.affinity[index.group_order[position]] * index.group_max_popularity[position]
            category = index.group_category[position]
            if score > best_score and (category < 0 or state.category_counts[category] < cap):
                best_position, best_score = position, score
    for step in range(first, last):
        position = best_position if step == first else first if step == best_position else step
        group, category = index.group_order[position], index.group_category[position]
        affinity = state.affinity[group]
        max_score = affinity * index.group_max_popularity[position]
        if max_score < threshold or (category >= 0 and state.category_counts[category] >= cap):
            continue
        # A group can contribute no more entries than its category has free slots.
        capacity = slot_count = k if category < 0 else min(k, cap - state.category_counts[category])
        start, end, group_threshold = index.group_offsets[group], index.group_offsets[group + 1], -np.inf
        while start < end:
            score = affinity * index.sorted_popularity[start]
            if score < max(threshold, group_threshold):
                break
            stop = index.tie_ends[start] if affinity else end
            if stop - start > _MAX_PUSHED_TIES:
                sample_size = _sample_ties(index, state, cap, start, stop, slot_count, top, count)
                top.score[count : count + sample_size] = score
                count, capacity = select_top_k(top, count + sample_size, k), capacity - sample_size
            else:
                for entry in range(start, stop):
                    candidate = index.sorted_candidates[entry]
                    if _is_allowed(index, state, cap, candidate) and not state.has_extra[candidate]:
                        key = mix_hash(state.seed ^ index.sorted_hashes[entry])
                        count, capacity = push_candidate(top, count, k, score, key, candidate), capacity - 1
            group_threshold = score if capacity <= 0 else group_threshold
            start, threshold = stop, top.score[k - 1] if count == k else threshold
    return count


@jit_inline
def _sample_ties(
    index: CandidateIndex, state: RankingState, cap: int, first: int, last: int, k: int, top: TopKBuffer, count: int
) -> int:
    """Append the allowed candidates of the tied run first:last whose keys are under a limit, and return how many.

    Keys are uniform, so the limit is set to pass a few more than `k`. It is raised if fewer pass.
    """
    rate = (1.5 * k + 4) / (last - first)
    while True:
        limit, size = np.uint64(rate * 2.0**64) if rate < 1 else ~np.uint64(0), count
        for start in range(first, last, _TIE_CHUNK_SIZE):
            hashes, min_key = index.sorted_hashes[start : min(start + _TIE_CHUNK_SIZE, last)], ~np.uint64(0)
            keys = top.tie_break_key[size:]
            for offset in range(len(hashes)):
                keys[offset] = mix_hash(state.seed ^ hashes[offset])
                min_key = min(min_key, keys[offset])
            for offset in range(len(hashes) if min_key <= limit else 0):
                if keys[offset] <= limit:
                    candidate = index.sorted_candidates[start + offset]
                    top.tie_break_key[size], top.item[size] = keys[offset], candidate
                    size += _is_allowed(index, state, cap, candidate) & ~state.has_extra[candidate]
        if size - count >= k or rate >= 1:
            return size - count
        rate *= 3
