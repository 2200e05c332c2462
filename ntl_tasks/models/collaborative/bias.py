"""Bias models: a rating is predicted as the article's mean plus the user's bias."""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array

from ntl_tasks.common.arrays import BoolArray, FloatArray, IntArray
from ntl_tasks.common.sparse import compute_row_sums, get_row_indices, with_values
from ntl_tasks.models.collaborative.interactions import compute_row_means

_ITERATIONS = 10
_EPSILON = 1e-12


@dataclass(frozen=True)
class BiasModel:
    article_means: FloatArray
    shrinkage: float  # user bias = Σ (rating - article mean) / (rating count + shrinkage)
    has_article_mean: BoolArray  # for the other articles, the prediction is the user's mean

    def predict(self, ratings: csr_array, users: IntArray, articles: IntArray) -> FloatArray:
        """`users` are rows of `ratings`, whose entries give their biases, and broadcast against `articles`."""
        residual_sums = compute_row_sums(ratings, ratings.data - self.article_means[ratings.indices])
        biases = residual_sums / np.maximum(np.diff(ratings.indptr) + self.shrinkage, 1)
        predictions, has_mean = self.article_means[articles] + biases[users], self.has_article_mean[articles]
        if has_mean.all():
            return predictions
        user_means = compute_row_means(ratings, self.article_means[self.has_article_mean].mean())
        return np.where(has_mean, predictions, user_means[users])

    def compute_residuals(self, ratings: csr_array) -> csr_array:
        predictions = self.predict(ratings, get_row_indices(ratings), ratings.indices)
        # A cosine would normalize the rounding errors of equal ratings to unit length.
        is_equal = np.isclose(ratings.data, predictions, rtol=_EPSILON, atol=_EPSILON)
        return with_values(ratings, np.where(is_equal, 0, ratings.data - predictions))


def fit_user_means(ratings: csr_array) -> BiasModel:
    """Mean-centering for user-user kNN."""
    return BiasModel(np.full(ratings.shape[1], ratings.data.mean()), 0, np.ones(ratings.shape[1], bool))


def fit_article_means(ratings: csr_array) -> BiasModel:
    """Mean-centering for item-item kNN."""
    counts = np.bincount(ratings.indices, minlength=ratings.shape[1])
    means = np.bincount(ratings.indices, ratings.data, len(counts)) / np.maximum(counts, 1)
    return BiasModel(means, np.inf, counts > 0)


def fit_shrunk_biases(ratings: csr_array) -> BiasModel:
    """The global mean plus an article bias and a user bias, each shrunk by empirical Bayes.

    The shrinkage is noise variance / bias variance, so it adapts to the rating scale and density.
    """
    axes = (ratings.indices, get_row_indices(ratings))
    counts = [np.bincount(axis, minlength=size) for axis, size in zip(axes, ratings.shape[::-1], strict=True)]
    biases, shrinkage = [np.zeros(len(count)) for count in counts], [1.0, 1.0]
    mean = ratings.data.mean()
    errors = ratings.data - mean
    for _ in range(_ITERATIONS):
        for axis, (indices, count) in enumerate(zip(axes, counts, strict=True)):
            weight = count + shrinkage[axis]
            updated = (np.bincount(indices, errors, len(count)) + count * biases[axis]) / weight
            # The mean of the biases moves into the global mean.
            errors, offset = errors - (updated - biases[axis])[indices], updated[count > 0].mean()
            mean, biases[axis] = mean + offset, np.where(count > 0, updated - offset, 0)
            noise_variance = np.mean(errors**2)
            bias_variance = np.mean((biases[axis] ** 2 + noise_variance / weight)[count > 0])
            shrinkage[axis] = float((noise_variance + _EPSILON) / (bias_variance + _EPSILON))
    return BiasModel(mean + biases[0], shrinkage[1], np.ones(ratings.shape[1], bool))
