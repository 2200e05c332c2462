"""Non-personalized reference models."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from ntl_tasks.common.arrays import FloatArray, IndexArray, IntArray
from ntl_tasks.common.sparse import sum_by_index
from ntl_tasks.common.timestamps import HOUR_US
from ntl_tasks.models import Model, ModelState, Reason, Scores, ScoringContext, TrainingData, UserBatch
from ntl_tasks.models.base import Parameters, group_by_category

_MAX_LAG_US = HOUR_US // 2  # if the newest read is older, the export is late, and the hour ends at that read


class Random(Model[ModelState]):
    """Every article has the same score, so the seeded tie-break alone orders a list."""

    inputs = ()

    def build_state(self, parameters: Parameters, context: ScoringContext) -> ModelState:
        return ModelState()

    def score_users(self, state: ModelState, users: UserBatch) -> Scores:
        return Scores(np.zeros((1, 1)))


@dataclass(frozen=True, kw_only=True)
class PopRankState(ModelState):
    shares: FloatArray  # (category_count,). 0 for a category that is newer than the fit
    reasons: IntArray  # (candidate_count,)


class PopRank(Model[PopRankState]):
    """The share of all reads that falls in the article's category, at level 1 or 2."""

    inputs = ()
    level: ClassVar[int]

    def fit(self, data: TrainingData) -> Parameters:
        counts, (columns, width) = data.matrices.user_subcategory_counts, data.matrices.get_level_columns(self.level)
        subcategory_reads = sum_by_index(counts.indices, counts.data, counts.shape[1])
        reads = sum_by_index(columns, subcategory_reads, width)  # N(c), the sum of N(u, c) over u
        return {"shares": reads / np.maximum(reads.sum(), 1)}  # p(c)

    def build_state(self, parameters: Parameters, context: ScoringContext) -> PopRankState:
        groups, category_count = group_by_category(context, self.level)
        shares = np.pad(parameters["shares"], (0, category_count - len(parameters["shares"])))
        reasons = Reason.POPULAR_IN.encode_subject(context.articles.category[context.candidates])
        return PopRankState(groups=groups, shares=shares, reasons=reasons)

    def score_users(self, state: PopRankState, users: UserBatch) -> Scores:
        return Scores(state.shares[None, :])

    def explain_scores(self, state: PopRankState, users: UserBatch, scores: Scores, candidates: IndexArray) -> IntArray:
        return state.reasons[candidates]


class PopRankC1(PopRank):
    level = 1


class PopRankC2(PopRank):
    level = 2


class Trending(Model[ModelState]):
    """The article's distinct readers in the last hour of data."""

    inputs = ()

    def build_state(self, parameters: Parameters, context: ScoringContext) -> ModelState:
        end = context.newest_read_at if context.as_of - context.newest_read_at > _MAX_LAG_US else context.as_of
        candidates = context.recent_reads.candidate[context.recent_reads.last_at >= end - HOUR_US]
        return ModelState(popularity=np.bincount(candidates, minlength=len(context.candidates)).astype(np.float64))

    def score_users(self, state: ModelState, users: UserBatch) -> Scores:
        return Scores(np.ones((1, 1)))

    def explain_scores(self, state: ModelState, users: UserBatch, scores: Scores, candidates: IndexArray) -> IntArray:
        return Reason.TRENDING.encode_subject()
