"""Groups of candidates that share an affinity: the most popular are singletons, the rest go by subcategory."""

from dataclasses import dataclass

import numpy as np

from ntl_tasks.common.arrays import BoolArray, FloatArray, IndexArray
from ntl_tasks.data.context import ScoringContext

_MAX_SINGLETONS = 64
_MAX_SUBCATEGORIES = 255  # the less popular ones form one overflow group


@dataclass(frozen=True)
class CandidateGroups:
    group_indices: IndexArray  # (candidate_count,)
    popularity: FloatArray  # (candidate_count,)
    share: FloatArray  # (group_count,), like the rest: the sum of `popularity`
    is_singleton: BoolArray
    category: IndexArray  # -1 for the overflow group
    subcategory: IndexArray

    def __len__(self) -> int:
        return len(self.share)

    def compute_means(self, values: FloatArray) -> FloatArray:
        """Return each group's popularity-weighted mean of the (candidate_count,) `values`."""
        return np.bincount(self.group_indices, self.popularity * values) / self.share


def group_candidates(context: ScoringContext, popularity: FloatArray) -> CandidateGroups:
    articles, candidates = context.articles, context.candidates
    category, subcategory = articles.category[candidates], articles.subcategory[candidates]
    # Tied candidates are all singletons or none is, so that only the tie rule orders them.
    is_top = popularity > np.sort(np.append(np.zeros(_MAX_SINGLETONS + 1), popularity))[-_MAX_SINGLETONS - 1]
    subcategory_share = np.bincount(subcategory, popularity * ~is_top)
    is_small = np.ones(len(subcategory_share), bool)
    is_small[np.argsort(-subcategory_share, kind="stable")[:_MAX_SUBCATEGORIES]] = False
    is_overflow = is_small[subcategory] & ~is_top
    keys = np.select([is_top, is_overflow], [-1 - np.arange(len(popularity)), len(subcategory_share)], subcategory)
    _, first, indices = np.unique(keys, return_index=True, return_inverse=True)
    share = np.bincount(indices, popularity).astype(np.float64)
    levels = (np.where(is_overflow, -1, level)[first] for level in (category, subcategory))
    return CandidateGroups(indices.astype(np.int32), popularity, share, is_top[first], *levels)
