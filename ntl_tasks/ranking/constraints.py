"""The length of a ranked list, and the parameters of the list rules for one context."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from ntl_tasks.common.arrays import IndexArray
from ntl_tasks.config import Settings
from ntl_tasks.data.context import ScoringContext
from ntl_tasks.ranking.list_rules import compute_category_cap
from ntl_tasks.text.near_duplicates import cluster_duplicates


@dataclass(frozen=True)
class RankingConstraints:
    k: int
    depth: int  # k plus the spare entries
    category_share: float
    duplicate_clusters: IndexArray  # for each candidate, the first candidate of its near-duplicate cluster

    @classmethod
    def create_unconstrained(cls, context: ScoringContext, settings: Settings) -> Self:
        return cls(settings.serving.k, settings.serving.k, 1, np.arange(len(context.candidates), dtype=np.int32))

    @classmethod
    def create_for_serving(cls, context: ScoringContext, settings: Settings) -> Self:
        serving, articles, candidates = settings.serving, context.articles, context.candidates
        titles = articles.titles.take(np.where(articles.is_recurring[candidates], -1, candidates))
        clusters = cluster_duplicates(titles, articles.texts.take(candidates))
        return cls(serving.k, serving.k + serving.spare, serving.max_category_share, clusters)

    def with_min_categories(self, category_count: int, depth: int) -> Self:
        """Return constraints for a list of length `depth` that spans at least `category_count` categories."""
        return replace(self, depth=depth, category_share=min(self.category_share, 1 / category_count))

    @property
    def stages(self) -> list[tuple[int, int]]:
        """(list length, category cap) pairs: the cap holds for the first k entries, the first 2k and so on."""
        lengths = [*range(self.k, self.depth, self.k), self.depth]
        return [(length, compute_category_cap(length, self.category_share)) for length in lengths]
