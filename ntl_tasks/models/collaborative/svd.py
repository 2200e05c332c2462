"""`svd`: matrix factorization. Users are folded in as X·V, and candidates from their readers, without refitting."""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array

from ntl_tasks.common.arrays import BoolArray, FloatArray, IndexArray, IntArray, find_indices
from ntl_tasks.common.parallel import map_blocks
from ntl_tasks.common.sparse import KernelCsr, get_row_indices, to_kernel_csr, with_values
from ntl_tasks.common.sparse_products import multiply_to_dense
from ntl_tasks.data.context import ArticleTable
from ntl_tasks.models import ModelState, RatingModel, Reason, Scores, ScoringContext, TrainingData, UserBatch
from ntl_tasks.models.base import Parameters, group_by_candidate
from ntl_tasks.models.collaborative import interactions
from ntl_tasks.models.collaborative.truncated_svd import TruncatedSvd, fit_truncated_svd, normalize_rows
from ntl_tasks.models.collaborative.variational_mf import RatingFactors, fit_rating_factors

_BLOCK_PAIRS = 65_536


@dataclass(frozen=True, kw_only=True)
class SvdState(ModelState):
    svd: TruncatedSvd
    read_factors: KernelCsr  # groups × factors
    has_factors: BoolArray  # (candidate_count,)
    ratings: tuple[RatingFactors, KernelCsr] | None  # with its groups × factors. None unless the ratings vary


class Svd(RatingModel[SvdState]):
    segments = ("warm",)
    inputs = ("history",)

    def fit(self, data: TrainingData) -> Parameters:
        reads, ratings = data.users.history, data.users.ratings
        svd = fit_truncated_svd(reads, self.settings.svd.factors, self.settings.seed)
        is_rated = interactions.has_varying_ratings(ratings)
        factors = self._fit_ratings(svd, reads, interactions.select_rated(reads, ratings)) if is_rated else None
        return {"reads": svd, "ratings": factors, "users": data.matrices.users}

    def build_state(self, parameters: Parameters, context: ScoringContext) -> SvdState:
        matrix = interactions.build_interaction_matrix(parameters["users"], context)
        groups, order = group_by_candidate(context)
        svd, ratings = parameters["reads"].with_articles(matrix.reads, context.candidates), None
        factors = parameters["reads"].fold_in_articles(matrix.reads, matrix.candidate_reads)
        if parameters["ratings"] is not None and matrix.ratings is not None:
            features = _compute_side_features(svd, matrix.reads)
            rating_factors = parameters["ratings"].with_articles(matrix.ratings, *features, context.candidates)
            ratings = rating_factors, to_kernel_csr(csr_array(rating_factors.articles.means[context.candidates[order]]))
        read_factors = to_kernel_csr(csr_array(factors[order]))
        return SvdState(groups=groups, svd=svd, read_factors=read_factors, has_factors=factors.any(1), ratings=ratings)

    def score_users(self, state: SvdState, users: UserBatch) -> Scores:
        reads, ratings = interactions.split_reads_and_ratings(users, state.ratings is not None)
        scores = multiply_to_dense(csr_array(state.svd.fold_in_users(reads)), state.read_factors)  # X·V·Vᵀ
        is_scored = np.asarray(scores.any(axis=1))
        if state.ratings is not None:
            (factors, group_factors), raters = state.ratings, find_indices(np.diff(ratings.indptr) > 0)
            features = normalize_rows(state.svd.fold_in_users(users.history[raters]))
            user_factors = csr_array(factors.fold_in_users(ratings[raters], features).means)
            scores[raters] = factors.mean + factors.scale * multiply_to_dense(user_factors, group_factors)
            is_scored[raters] = True
        return Scores(scores, is_scored=is_scored)

    def explain_scores(self, state: SvdState, users: UserBatch, scores: Scores, candidates: IndexArray) -> IntArray:
        has_readers = state.has_factors[candidates]
        return np.where(has_readers, Reason.SIMILAR_READERS.encode_subject(), Reason.NEW.encode_subject())

    def predict_ratings(self, train: csr_array, test: csr_array, articles: ArticleTable) -> FloatArray:
        reads = with_values(train, np.ones(train.nnz, np.float32))
        svd = fit_truncated_svd(reads, self.settings.svd.factors, self.settings.seed)
        factors, rows = self._fit_ratings(svd, reads, train), get_row_indices(test)
        users = factors.fold_in_users(train, normalize_rows(svd.fold_in_users(reads))).means

        def multiply_pairs(pairs: slice) -> FloatArray:
            return (users[rows[pairs]] * factors.articles.means[test.indices[pairs]]).sum(axis=1, dtype=np.float64)

        return factors.mean + factors.scale * np.concatenate(map_blocks(multiply_pairs, test.nnz, _BLOCK_PAIRS))

    def _fit_ratings(self, svd: TruncatedSvd, reads: csr_array, ratings: csr_array) -> RatingFactors:
        features = _compute_side_features(svd, reads)
        return fit_rating_factors(ratings, *features, self.settings.svd.factors, self.settings.seed)


def _compute_side_features(svd: TruncatedSvd, reads: csr_array) -> tuple[FloatArray, FloatArray]:
    """Return the users' factors, U D, and the articles', V D, as unit rows."""
    return normalize_rows(svd.fold_in_users(reads)), normalize_rows(svd.v * svd.d)
