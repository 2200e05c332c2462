"""Truncated SVD of the reads, X ≈ U D Vᵀ, with fold-in of users and articles that are newer than the fit."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.sparse import csr_array

from ntl_tasks.common.arrays import FloatArray, IndexArray
from ntl_tasks.common.parallel import limit_blas_threads

_TOLERANCE = 1e-4  # well above the rounding errors of float32


@dataclass(frozen=True)
class TruncatedSvd:
    d: FloatArray  # the singular values
    v: FloatArray  # articles × factors

    def fold_in_users(self, reads: csr_array) -> FloatArray:
        """Return X·V, the users' factors. A row is 0 if none of the user's articles has factors."""
        return _clear_negligible_rows(reads.astype(np.float32, copy=False) @ self.v)

    def fold_in_articles(self, reads: csr_array, columns: csr_array) -> FloatArray:
        """Return V = Xᵀ (X·V) D⁻² for `columns`, from their readers' rows of `reads`, a later and wider X."""
        readers = np.flatnonzero(np.diff(columns.indptr))
        return columns[readers].T @ self.fold_in_users(reads[readers][:, : len(self.v)]) / self.d**2

    def with_articles(self, reads: csr_array, articles: IndexArray) -> Self:
        """Return a copy that is as wide as `reads`, with `articles` folded in."""
        v = np.pad(self.v, ((0, reads.shape[1] - len(self.v)), (0, 0)))
        v[articles] = self.fold_in_articles(reads, reads[:, articles])
        return replace(self, v=v)


def fit_truncated_svd(reads: csr_array, factor_count: int, seed: int) -> TruncatedSvd:
    """The rank is at most a quarter of the non-empty rows or columns: at full rank, X·V·Vᵀ would equal X."""
    from sklearn.utils.extmath import randomized_svd  # slow to import, and only `fit` needs it

    readers, articles = np.flatnonzero(np.diff(reads.indptr)), np.flatnonzero(np.bincount(reads.indices))
    if not reads.nnz:
        return TruncatedSvd(np.empty(0, np.float32), np.empty((reads.shape[1], 0), np.float32))
    factor_count = min(factor_count, max(1, min(len(readers), len(articles)) // 4))
    with limit_blas_threads():  # the last bits of LAPACK's results depend on the thread count
        _, d, vt = randomized_svd(reads[readers][:, articles], factor_count, random_state=seed % 2**32)
    mask = d > _TOLERANCE * d[0]
    v = np.zeros((reads.shape[1], mask.sum()), np.float32)
    v[articles] = vt[mask].T
    return TruncatedSvd(d[mask], v)


def normalize_rows(factors: FloatArray) -> FloatArray:
    """Scale each row to unit length, or to 0 if it is negligible."""
    return _clear_negligible_rows(factors) / np.maximum(np.linalg.norm(factors, axis=1, keepdims=True), _TOLERANCE)


def _clear_negligible_rows(factors: FloatArray) -> FloatArray:
    return factors * (np.abs(factors) > _TOLERANCE**1.5).any(axis=1, keepdims=True)
