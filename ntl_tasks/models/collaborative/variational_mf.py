"""Variational Bayesian matrix factorization of the observed ratings.

    rating(u, i) = mean + b[u] + b[i] + p[u]·q[i] + x[u]·y[i] + z[u]·v[i]

x and v are fixed side features: the user's and the article's normalized factors in the SVD of the reads, since what
users choose to rate predicts how they rate. The rest is learned by coordinate descent, as is each column's L2 penalty.
So the constants below are only initial values, and columns that the data do not support shrink to 0.

The sum is the dot product of a user's row and an article's:

    user      b   1   p   x   z
    article   1   b   q   y   v
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.sparse import csr_array

from ntl_tasks.common.arrays import FloatArray, IndexArray, IntArray
from ntl_tasks.common.jit import jit_compile
from ntl_tasks.common.parallel import map_blocks
from ntl_tasks.common.sparse import KernelCsr, to_kernel_csr, with_values
from ntl_tasks.models.collaborative.bias import fit_shrunk_biases
from ntl_tasks.models.collaborative.truncated_svd import fit_truncated_svd

_EPOCHS = 25
# The variance of untrained factors would shrink them all to 0, so the first epochs are plain ridge regression. Its
# penalties favor the leading free factors, or the signal would be spread over all of them and then be pruned.
_WARM_UP_EPOCHS = 6
_BIAS_PENALTY, _FEATURE_PENALTY, _INITIAL_SCALE = 3.0, 30.0, 0.3  # for ratings of variance 1
_MIN_VARIANCE = 1e-6
_BLOCK_ROWS = 512


@dataclass(frozen=True)
class FactorMatrix:
    """The posterior of the users' or the articles' rows. Only `learned_columns` are updated."""

    means: FloatArray
    variances: FloatArray
    learned_columns: IntArray
    penalties: FloatArray  # by column: noise variance / the column's variance

    def initialize_rows(self, features: FloatArray) -> Self:
        """Return a matrix with an untrained row for each row of the side `features`."""
        means = np.zeros((len(features), len(self.penalties)), np.float32)
        fixed_columns = np.delete(np.arange(means.shape[1]), self.learned_columns)
        means[:, fixed_columns[0]], means[:, fixed_columns[1:]] = 1, features
        return replace(self, means=means, variances=np.zeros_like(means))

    def set_rows(self, rows: IndexArray | slice, source: Self) -> None:
        self.means[rows], self.variances[rows] = source.means, source.variances


@dataclass(frozen=True)
class RatingFactors:
    mean: float
    scale: float  # the ratings' standard deviation, which is the unit of the factors
    noise: float  # variance
    users: FactorMatrix  # without rows: every user is folded in from their current ratings
    articles: FactorMatrix

    def fold_in_users(self, ratings: csr_array, features: FloatArray) -> FactorMatrix:
        return self._fold_in(self.users.initialize_rows(features), self.articles, ratings)

    def with_articles(
        self, ratings: csr_array, user_features: FloatArray, article_features: FloatArray, articles: IndexArray
    ) -> Self:
        """Return a copy that is as wide as `ratings`, with `articles` folded in from their raters."""
        extended = replace(self, articles=self.articles.initialize_rows(article_features))
        extended.articles.set_rows(slice(len(self.articles.means)), self.articles)
        columns = ratings[:, articles]
        raters = np.flatnonzero(np.diff(columns.indptr))
        users = extended.fold_in_users(ratings[raters], user_features[raters])
        new_rows = self.articles.initialize_rows(article_features[articles])
        extended.articles.set_rows(articles, self._fold_in(new_rows, users, columns[raters].T.tocsr()))
        return extended

    def _fold_in(self, target: FactorMatrix, fixed: FactorMatrix, ratings: csr_array) -> FactorMatrix:
        _update_rows(target, fixed, with_values(ratings, (ratings.data - self.mean) / self.scale), self.noise, _EPOCHS)
        return target


def fit_rating_factors(
    ratings: csr_array, user_features: FloatArray, article_features: FloatArray, factor_count: int, seed: int
) -> RatingFactors:
    mean, scale = float(ratings.data.mean()), float(ratings.data.std()) or 1.0
    by_user = with_values(ratings, (ratings.data - mean) / scale)
    by_article = by_user.T.tocsr()
    initial = fit_truncated_svd(fit_shrunk_biases(by_user).compute_residuals(by_user), factor_count, seed).v
    rank, width = initial.shape[1], user_features.shape[1]
    free, side = 2 + np.arange(rank), 2 + rank + np.arange(width)  # the columns of p and q, and of x and y
    penalties = np.r_[_BIAS_PENALTY, _BIAS_PENALTY, 1 + np.arange(rank), np.full(2 * width, _FEATURE_PENALTY)]
    empty = np.empty((0, 0), np.float32)
    users = FactorMatrix(empty, empty, np.r_[0, free, side + width], penalties.copy()).initialize_rows(user_features)
    articles = FactorMatrix(empty, empty, np.r_[1, free, side], penalties.copy()).initialize_rows(article_features)
    articles.means[:, free] = initial * _INITIAL_SCALE * np.sqrt(np.count_nonzero(np.diff(by_article.indptr)))
    noise = 0.0
    for epoch in range(_EPOCHS):
        for target, fixed, rows in ((users, articles, by_user), (articles, users, by_article)):
            error, squares = _update_rows(target, fixed, rows, noise, 1)
            if noise:
                target.penalties[:] = noise / np.maximum(squares, _MIN_VARIANCE)
        noise = max(error, _MIN_VARIANCE) if epoch + 1 >= _WARM_UP_EPOCHS else 0.0
    return RatingFactors(mean, scale, noise, users.initialize_rows(user_features[:0]), articles)


def _update_rows(
    target: FactorMatrix, fixed: FactorMatrix, ratings: csr_array, noise: float, epochs: int
) -> tuple[float, FloatArray]:
    """Update `target` in place. Return the expected squared error, and each column's expected square."""
    matrix, inputs = to_kernel_csr(ratings), (fixed.means, fixed.variances)

    def update_block(rows: slice) -> FloatArray:
        block = matrix._replace(indptr=matrix.indptr[rows.start : rows.stop + 1])
        outputs = (target.means[rows], target.variances[rows])
        return _run_coordinate_descent(block, outputs, inputs, target.learned_columns, target.penalties, noise, epochs)

    totals = sum(map_blocks(update_block, ratings.shape[0], _BLOCK_ROWS), np.zeros(len(target.penalties) + 1))
    return totals[-1] / max(ratings.nnz, 1), totals[:-1] / max((np.diff(ratings.indptr) > 0).sum(), 1)


@jit_compile
def _run_coordinate_descent(
    ratings: KernelCsr,
    target: tuple[FloatArray, FloatArray],
    fixed: tuple[FloatArray, FloatArray],
    learned_columns: IntArray,
    penalties: FloatArray,
    noise: float,
    epochs: int,
) -> FloatArray:
    """Minimize each row's expected squared error. Return the sums of each column's square, then of that error."""
    totals = np.zeros(len(penalties) + 1)
    for row in np.flatnonzero(ratings.indptr[1:] > ratings.indptr[:-1]):
        means, variances = target[0][row], target[1][row]
        errors = ratings.data[ratings.indptr[row] : ratings.indptr[row + 1]].copy()
        inputs = np.empty((len(means), len(errors)), np.float32)
        squares, input_variances = np.zeros(len(means)), np.zeros(len(means))
        for entry, fixed_row in enumerate(ratings.indices[ratings.indptr[row] : ratings.indptr[row + 1]]):
            for column in range(len(means)):
                squares[column] += fixed[0][fixed_row, column] ** 2
                input_variances[column] += fixed[1][fixed_row, column]
            for column in range(len(means)):
                inputs[column, entry] = fixed[0][fixed_row, column]
        for column in range(len(means)):
            _subtract_scaled(errors, means[column], inputs, column)
        for _ in range(epochs):
            for column in learned_columns:
                numerator = squares[column] * means[column]
                for entry in range(len(errors)):
                    numerator += inputs[column, entry] * errors[entry]
                precision, previous = squares[column] + input_variances[column] + penalties[column], means[column]
                means[column], variances[column] = numerator / precision, noise / precision
                _subtract_scaled(errors, means[column] - previous, inputs, column)
        for column in range(len(means)):
            square = means[column] ** 2 + variances[column]
            totals[column] += square
            totals[-1] += variances[column] * squares[column] + square * input_variances[column]
        totals[-1] += (errors**2).sum()
    return totals


@jit_compile
def _subtract_scaled(errors: FloatArray, factor: float, inputs: FloatArray, column: int) -> None:
    for entry in range(len(errors)):
        errors[entry] -= factor * inputs[column, entry]
