"""The paper's five accuracy metrics, per user: precision, recall, F1, NDCG and 1-call (hit rate) at k."""

import numpy as np
from scipy.sparse import csr_array

from ntl_tasks.common.arrays import BoolArray, FloatArray, IndexArray, IntArray
from ntl_tasks.common.sparse import get_row_indices

ACCURACY_METRICS = ("precision", "recall", "f1", "ndcg", "one_call")


def find_hits(candidates: IndexArray, relevant: csr_array) -> BoolArray:
    """Mark the entries of each user's ranked `candidates` that are in their row of `relevant`."""
    users = get_row_indices(relevant)
    entries, ranks = np.nonzero(candidates[users] == relevant.indices[:, None])
    hits = np.zeros(candidates.shape, bool)
    hits[users[entries], ranks] = True
    return hits


def compute_accuracy(hits: BoolArray, relevant_counts: IntArray, k: int) -> dict[str, FloatArray]:
    """`hits` is users × ranks. `relevant_counts` is each user's number of held-out articles, at least 1."""
    hits = hits[:, :k]
    count = hits.sum(axis=1)
    discount = 1 / np.log2(1 + np.arange(1, k + 1))
    ideal = np.cumsum(discount)[np.minimum(relevant_counts, k) - 1]
    return {
        "precision": count / k,
        "recall": count / relevant_counts,
        "f1": 2 * count / (k + relevant_counts),  # 2PR / (P + R), in a form that is 0 without hits
        "ndcg": (hits * discount[: hits.shape[1]]).sum(axis=1) / ideal,
        "one_call": (count > 0).astype(np.float64),
    }
