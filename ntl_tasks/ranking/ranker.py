"""Ranks candidates into top-k lists under the list rules, without a dense (users, candidates) score matrix.

Every model factors its scores as

    score(u, i) = affinity[u, group[i]] × popularity[i] + extra[u, i]

Each group is sorted by descending popularity, so a scan leaves it at the first candidate below the k-th best score.
A model with a dense score matrix makes each candidate a group, and block-max pruning then skips most of them.
"""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array

from ntl_tasks.common.arrays import BoolArray, FloatArray, HashArray, IndexArray, IntArray
from ntl_tasks.common.jit import jit_inline
from ntl_tasks.common.sparse import KernelCsr, to_kernel_csr
from ntl_tasks.common.top_k import TopKBuffer, create_top_k_buffer
from ntl_tasks.ranking.block_max import (
    GROUPS_PER_BLOCK,
    CandidateIndex,
    RankingState,
    compute_block_maxima,
    get_cluster_and_category,
    scan_top_k,
)


@dataclass(frozen=True)
class Scores:
    """The scores of a batch of users. Where popularity varies within a group, affinity must not be negative."""

    affinity: FloatArray  # (user_count, group_count), or one row for all users
    extra: csr_array | None = None  # (user_count, candidate_count), without duplicate entries
    is_scored: BoolArray | None = None  # the users that the model could score; None for all


def build_candidate_index(
    group: IndexArray, popularity: FloatArray, hashes: HashArray, category: IndexArray, duplicate_cluster: IndexArray
) -> CandidateIndex:
    """Build the block-max top-k index. Each argument has one value per candidate."""
    popularity = popularity.astype(np.float64)
    order = np.lexsort((-popularity, group)).astype(np.int32)
    offsets = np.append(0, np.cumsum(np.bincount(group)))
    is_tie_end = (np.diff(popularity[order]) != 0) | (np.diff(group[order]) != 0)
    tie_ends = np.append(np.flatnonzero(is_tie_end) + 1, len(order))
    nonempty_groups = np.flatnonzero(np.diff(offsets))
    max_popularity = popularity[order[offsets[nonempty_groups]]]
    by_popularity = np.argsort(-max_popularity, kind="stable")
    group_category = _find_uniform_values(category[order], offsets[nonempty_groups])[by_popularity]
    return CandidateIndex(
        group=group.astype(np.int32),
        popularity=popularity,
        hashes=hashes,
        category=category,
        duplicate_cluster=duplicate_cluster,
        group_offsets=offsets,
        sorted_candidates=order,
        sorted_popularity=popularity[order],
        sorted_hashes=hashes[order],
        tie_ends=np.repeat(tie_ends, np.diff(tie_ends, prepend=0)),
        group_order=nonempty_groups[by_popularity],
        group_max_popularity=max_popularity[by_popularity],
        group_category=group_category,
        block_category=_find_uniform_values(group_category, np.arange(0, len(nonempty_groups), GROUPS_PER_BLOCK)),
    )


def _find_uniform_values(values: IndexArray, offsets: IntArray) -> IndexArray:
    """For each segment of `values`, return its only distinct value, or -1 if it has several."""
    minima, maxima = np.minimum.reduceat(values, offsets), np.maximum.reduceat(values, offsets)
    return np.where(minima == maxima, minima, -1).astype(np.int32)


def rank_candidates(
    index: CandidateIndex,
    scores: Scores,
    rows: IndexArray,
    seeds: HashArray,
    seen: csr_array,
    stages: list[tuple[int, int]],
) -> tuple[IndexArray, FloatArray]:
    """Return the ranked candidates, padded with -1, and their scores, for the users at `rows` of a batch.

    A list has one candidate per near-duplicate cluster, and none from a cluster that the user has `seen`. Each stage
    (length, cap) fills it to that length, with at most `cap` entries per category while others have candidates.
    Ties are broken by a hash of the user's entry in `seeds` and the candidate's id. All scores must be finite.
    """
    extra = csr_array(seen.shape) if scores.extra is None else scores.extra
    ranked = np.full((len(rows), stages[-1][0]), -1, np.int32)
    ranked_scores, candidate_count = np.zeros(ranked.shape), len(index.group)
    if candidate_count == 0:
        return ranked, ranked_scores
    has_extra, excluded = np.zeros((2, candidate_count), bool)
    scratch = (np.empty(len(index.block_category)), has_extra, excluded, np.zeros(index.category.max() + 1, np.int64))
    top = create_top_k_buffer(max(candidate_count, ranked.shape[1]))
    affinity = np.ascontiguousarray(scores.affinity, np.result_type(scores.affinity, np.float32))
    extras = to_kernel_csr(extra.astype(np.float64, copy=False))
    seen_csr = to_kernel_csr(seen.astype(np.float32, copy=False))
    _rank_users(index, affinity, extras, seen_csr, rows, seeds, np.array(stages), scratch, top, ranked, ranked_scores)
    return ranked, ranked_scores


@jit_inline
def _rank_users(
    index: CandidateIndex,
    affinity: FloatArray,
    extra: KernelCsr,
    seen: KernelCsr,
    rows: IndexArray,
    seeds: HashArray,
    stages: IntArray,
    scratch: tuple[FloatArray, BoolArray, BoolArray, IntArray],
    top: TopKBuffer,
    ranked: IndexArray,
    ranked_scores: FloatArray,
) -> None:
    """The caller allocates all memory: a kernel that may allocate counts references, for which threads contend."""
    for output_row, row in enumerate(rows):
        start, stop = extra.indptr[row], extra.indptr[row + 1]
        user_affinity = affinity[row if len(affinity) > 1 else 0]
        state = RankingState(seeds[row], user_affinity, extra.indices[start:stop], extra.data[start:stop], *scratch)
        compute_block_maxima(index.group_order, index.group_max_popularity, user_affinity, state.block_max_scores)
        seen_candidates = seen.indices[seen.indptr[row] : seen.indptr[row + 1]]
        for candidate in seen_candidates:
            state.excluded_clusters[index.duplicate_cluster[candidate]] = True
        length = _fill_list(index, state, stages, top, ranked[output_row], ranked_scores[output_row])
        for candidate in seen_candidates:
            state.excluded_clusters[index.duplicate_cluster[candidate]] = False
        for rank in range(length):
            cluster, category = get_cluster_and_category(index, ranked[output_row, rank])
            state.excluded_clusters[cluster], state.category_counts[category] = False, 0


@jit_inline
def _fill_list(
    index: CandidateIndex, state: RankingState, stages: IntArray, top: TopKBuffer, ranked: IndexArray, out: FloatArray
) -> int:
    """Append the best candidates to `ranked` and their scores to `out`, rescanning after a list rule rejects one."""
    length = 0
    for stage in range(len(stages)):
        target_length, cap = stages[stage, 0], stages[stage, 1]
        while length < target_length:
            count = scan_top_k(index, state, length, cap, target_length - length, top)
            if count == 0:
                if cap >= target_length:
                    return length
                cap = target_length  # only full categories have candidates left
            for entry in range(count):
                candidate = top.item[entry]
                cluster, category = get_cluster_and_category(index, candidate)
                if state.excluded_clusters[cluster]:
                    break  # the scan assumed that this candidate would count toward its category's cap
                if state.category_counts[category] < cap:
                    ranked[length], out[length] = candidate, top.score[entry]
                    state.excluded_clusters[cluster] = True
                    state.category_counts[category] += 1
                    length += 1
    return length
