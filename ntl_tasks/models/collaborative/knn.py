"""`user_knn` and `item_knn`: k-nearest-neighbor collaborative filtering. One is the other on the transposed matrix."""

from abc import abstractmethod
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np
from scipy.sparse import csr_array

from ntl_tasks.common.arrays import FloatArray, HashArray, IndexArray, IntArray, find_indices
from ntl_tasks.common.parallel import map_blocks
from ntl_tasks.common.sparse import compute_column_norms, compute_row_norms, get_row_indices, to_kernel_csr, with_values
from ntl_tasks.common.sparse_products import multiply_sparse
from ntl_tasks.data.context import ArticleTable
from ntl_tasks.models import ModelState, RatingModel, Reason, Scores, ScoringContext, TrainingData, UserBatch
from ntl_tasks.models.attribution import encode_source_reasons, find_sources_by_similarity
from ntl_tasks.models.base import Parameters
from ntl_tasks.models.collaborative import interactions
from ntl_tasks.models.collaborative.bias import BiasModel, fit_article_means, fit_shrunk_biases, fit_user_means
from ntl_tasks.models.collaborative.interactions import InteractionMatrix
from ntl_tasks.models.collaborative.knn_aggregation import WeightedSums, aggregate_all_candidates, aggregate_pairs
from ntl_tasks.neighbors import sparse_cosines
from ntl_tasks.neighbors.sparse_cosines import CosineIndex, build_cosine_index, compute_top_k_cosines

_DAMPING_GRID = (0, *np.geomspace(1 / 64, 16, 11))
_BLOCK_CELLS = 1_000_000  # of similarities


@dataclass(frozen=True, kw_only=True)
class KnnState[Index](ModelState):
    candidates: IndexArray
    damping: float
    read_index: Index
    ratings: tuple[BiasModel, Index] | None = None  # None unless the ratings vary


class Knn[Index](RatingModel[KnnState[Index]]):
    """`Index` is what a subclass precomputes to find neighbors."""

    segments = ("warm",)
    inputs = ("history",)
    is_user_based: ClassVar[bool]

    @abstractmethod
    def index_reads(self, matrix: InteractionMatrix, candidates: IndexArray) -> Index: ...

    @abstractmethod
    def index_ratings(self, matrix: InteractionMatrix, candidates: IndexArray, bias: BiasModel) -> Index: ...

    @abstractmethod
    def score_reads(self, index: Index, users: UserBatch, reads: csr_array) -> csr_array:
        """Return the scores from implicit feedback, users × candidates."""

    @abstractmethod
    def sum_ratings(self, bias: BiasModel, index: Index, users: UserBatch, ratings: csr_array) -> WeightedSums:
        """Aggregate the neighbors' `get_averaged_values`, users × candidates."""

    def get_averaged_values(self, bias: BiasModel, ratings: csr_array) -> csr_array:
        return ratings if self.settings.knn.average == "raw" else bias.compute_residuals(ratings)

    def fit(self, data: TrainingData) -> Parameters:
        damping = self._choose_damping(interactions.select_rated(data.users.history, data.users.ratings))
        return {"damping": damping, "users": data.matrices.users}

    def build_state(self, parameters: Parameters, context: ScoringContext) -> KnnState[Index]:
        matrix, candidates = interactions.build_interaction_matrix(parameters["users"], context), context.candidates
        read_index = self.index_reads(matrix, candidates)
        state = KnnState(candidates=candidates, damping=parameters["damping"], read_index=read_index)
        if matrix.ratings is None:
            return state
        bias, groups = self._fit_bias(matrix.ratings), np.arange(len(candidates), dtype=np.int32)
        return replace(state, groups=groups, ratings=(bias, self.index_ratings(matrix, candidates, bias)))

    def score_users(self, state: KnnState[Index], users: UserBatch) -> Scores:
        reads, ratings = interactions.split_reads_and_ratings(users, state.ratings is not None)
        read_scores = self.score_reads(state.read_index, users, reads)
        is_scored = np.diff(read_scores.indptr) > 0
        if state.ratings is None:
            return Scores(np.zeros((1, 1)), read_scores, is_scored)
        (bias, index), raters = state.ratings, find_indices(np.diff(ratings.indptr) > 0)
        sums, weights = self.sum_ratings(bias, index, users, ratings)
        biases, predictions = bias.predict(ratings, raters[:, None], state.candidates), np.zeros(sums.shape)
        predictions[raters] = self._predict(biases, sums[raters], weights[raters], state.damping)
        return Scores(predictions, read_scores, is_scored | weights.any(axis=1))

    def predict_ratings(self, train: csr_array, test: csr_array, articles: ArticleTable) -> FloatArray:
        return self._predict(*self._sum_pairs(train, test), self._choose_damping(train))

    def _fit_bias(self, ratings: csr_array) -> BiasModel:
        if self.settings.knn.average == "baseline":
            return fit_shrunk_biases(ratings)
        return fit_user_means(ratings) if self.is_user_based else fit_article_means(ratings)

    def _choose_damping(self, ratings: csr_array) -> float:
        """Return the damping in `_DAMPING_GRID` with the least squared error on a validation split."""
        train, validation = interactions.split_validation(ratings, self.settings.seed)
        if self.settings.knn.average != "baseline" or not validation.nnz:
            return 0
        terms = self._sum_pairs(train, validation)
        errors = [np.sum((self._predict(*terms, damping) - validation.data) ** 2) for damping in _DAMPING_GRID]
        return float(_DAMPING_GRID[np.argmin(errors)])

    def _sum_pairs(self, train: csr_array, test: csr_array) -> tuple[FloatArray, FloatArray, FloatArray]:
        """For each entry of `test`: the bias model's prediction, and the weighted sums over its neighbors."""
        bias = self._fit_bias(train)
        residuals = bias.compute_residuals(train)  # centered, so that a missing rating is 0
        values = train if self.settings.knn.average == "raw" else residuals
        entries = with_values(test, np.arange(test.nnz))
        if self.is_user_based:
            values = values.T.tocsr()
        else:
            residuals, entries = residuals.T.tocsr(), entries.T.tocsr()
        index, kernel_values = build_cosine_index(residuals.T.tocsr()), to_kernel_csr(values)
        queries, k = find_indices(np.diff(entries.indptr) > 0), self.settings.knn.neighbors
        sums, weights = np.zeros(test.nnz), np.zeros(test.nnz)

        def sum_block(block: slice) -> None:
            rows, pairs = queries[block], entries[queries[block]]
            cosines = to_kernel_csr(compute_top_k_cosines(residuals[rows], index.norms[rows], index, rows))
            sums[pairs.data], weights[pairs.data] = aggregate_pairs(cosines, kernel_values, to_kernel_csr(pairs), k)

        map_blocks(sum_block, len(queries), int(np.clip(_BLOCK_CELLS // residuals.shape[0], 16, 256)))
        return bias.predict(train, get_row_indices(test), test.indices), sums, weights

    def _predict(self, biases: FloatArray, sums: FloatArray, weights: FloatArray, damping: float) -> FloatArray:
        """Return the similarity-weighted mean, or `biases` where there is no neighbor."""
        mean = sums / np.where(weights > 0, weights + damping, 1)
        return np.where(weights > 0, mean, biases) if self.settings.knn.average == "raw" else biases + mean


@dataclass(frozen=True)
class _UserIndex:
    """The users who have read, or rated, a candidate. No other user can contribute to a score."""

    hashes: HashArray
    vectors: CosineIndex
    values: csr_array  # users × candidates

    def compute_cosines(self, users: UserBatch, queries: csr_array, k: int | None) -> csr_array:
        """No user is their own neighbor."""
        start, stop = (np.searchsorted(self.hashes, users.hashes, side) for side in ("left", "right"))
        own_indices = np.where(start < stop, start, -1)
        return compute_top_k_cosines(queries, compute_row_norms(queries), self.vectors, own_indices, k)


class UserKnn(Knn[_UserIndex]):
    """User-user: the neighbors are the users whose reads or ratings are most similar."""

    is_user_based = True

    def index_reads(self, matrix: InteractionMatrix, candidates: IndexArray) -> _UserIndex:
        return _index_users(matrix.user_hashes, matrix.reads, matrix.candidate_reads)

    def index_ratings(self, matrix: InteractionMatrix, candidates: IndexArray, bias: BiasModel) -> _UserIndex:
        values = self.get_averaged_values(bias, matrix.ratings)[:, candidates]
        return _index_users(matrix.user_hashes, bias.compute_residuals(matrix.ratings), values)

    def score_reads(self, index: _UserIndex, users: UserBatch, reads: csr_array) -> csr_array:
        return multiply_sparse(index.compute_cosines(users, reads, self.settings.knn.neighbors), index.values)

    def sum_ratings(self, bias: BiasModel, index: _UserIndex, users: UserBatch, ratings: csr_array) -> WeightedSums:
        cosines = to_kernel_csr(index.compute_cosines(users, bias.compute_residuals(ratings), None))
        return aggregate_all_candidates(cosines, to_kernel_csr(index.values), True, self.settings.knn.neighbors)

    def explain_scores(self, state: ModelState, users: UserBatch, scores: Scores, candidates: IndexArray) -> IntArray:
        return Reason.SIMILAR_READERS.encode_subject()


def _index_users(hashes: HashArray, vectors: csr_array, values: csr_array) -> _UserIndex:
    rows = np.flatnonzero(np.diff(values.indptr))
    return _UserIndex(hashes[rows], build_cosine_index(vectors[rows].T.tocsr()), values[rows].astype(np.float64))


class ItemKnn(Knn[csr_array]):
    """Item-item: the neighbors are the articles with the same readers or with similar ratings."""

    is_user_based = False

    def index_reads(self, matrix: InteractionMatrix, candidates: IndexArray) -> csr_array:
        return _compute_similarities(matrix.reads, candidates, matrix.candidate_reads, self.settings.knn.neighbors)

    def index_ratings(self, matrix: InteractionMatrix, candidates: IndexArray, bias: BiasModel) -> csr_array:
        # Not truncated: which neighbors are the k nearest depends on what the user has rated.
        residuals = bias.compute_residuals(matrix.ratings)
        return _compute_similarities(residuals, candidates, residuals[:, candidates], None)

    def score_reads(self, index: csr_array, users: UserBatch, reads: csr_array) -> csr_array:
        return multiply_sparse(reads, index)

    def sum_ratings(self, bias: BiasModel, index: csr_array, users: UserBatch, ratings: csr_array) -> WeightedSums:
        values = to_kernel_csr(self.get_averaged_values(bias, ratings))
        return aggregate_all_candidates(values, to_kernel_csr(index), False, self.settings.knn.neighbors)

    def explain_scores(self, state: KnnState, users: UserBatch, scores: Scores, candidates: IndexArray) -> IntArray:
        reads, ratings = interactions.split_reads_and_ratings(users, state.ratings is not None)
        sources = find_sources_by_similarity(to_kernel_csr(reads), candidates, to_kernel_csr(state.read_index))
        if state.ratings is not None:
            bias, index = state.ratings
            residuals = to_kernel_csr(bias.compute_residuals(ratings))
            sources = np.maximum(sources, find_sources_by_similarity(residuals, candidates, to_kernel_csr(index)))
        return encode_source_reasons(sources)


def _compute_similarities(matrix: csr_array, candidates: IndexArray, columns: csr_array, k: int | None) -> csr_array:
    """Return articles × candidates: the top-`k` cosines of each column of `matrix` with the candidates' `columns`."""
    own_indices = np.full(matrix.shape[1], -1)
    own_indices[candidates] = np.arange(len(candidates))
    readers = np.flatnonzero(np.diff(columns.indptr))  # other users add nothing to a dot product
    queries, index = matrix[readers].T.tocsr(), build_cosine_index(columns[readers])
    return sparse_cosines.compute_top_k_cosines_in_blocks(queries, compute_column_norms(matrix), index, own_indices, k)
