"""Multi-output ridge regression from readers' features, such as app genres, to their shares of reads."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from scipy.sparse import csr_array

from ntl_tasks.common.arrays import FloatArray, IndexArray, IntArray, find_indices
from ntl_tasks.common.jit import jit_compile
from ntl_tasks.common.sparse import sum_by_column, sum_by_index

MIN_WEIGHT = 0.02  # smaller entries of user features are dropped
_DAILY_DECAY = 0.9
_L2_PENALTY = 0.7  # the expected reads by a feature's users at which its coefficient is shrunk by half


@dataclass(frozen=True)
class FeatureVocabulary:
    columns: IndexArray  # the selected columns (genres, subcategories or articles) of a count matrix, ascending

    @classmethod
    def from_most_frequent(cls, occurrences: IntArray, max_size: int = 400) -> Self:
        counts = sum_by_index(occurrences, None, occurrences.max(initial=0) + 1)
        columns = find_indices(counts > 0)
        return cls(np.sort(columns[np.argsort(-counts[columns], kind="stable")[:max_size]]))

    def get_indices(self, columns: IntArray) -> IndexArray:
        """Return the index in the vocabulary of each of `columns`, or -1."""
        return self._index_by_column.take(columns, mode="clip")

    def select(self, counts: csr_array) -> csr_array:
        indices = self.get_indices(counts.indices)
        return sum_by_column(counts.indptr, indices, counts.data, len(self.columns), MIN_WEIGHT)

    def encode(self, counts: csr_array) -> csr_array:
        """Return the square roots of each row's shares of the selected columns, which have unit L2 norm."""
        features = normalize_rows_in_place(self.select(counts), 0)
        np.sqrt(features.data, out=features.data)
        return features

    @cached_property
    def _index_by_column(self) -> IndexArray:
        indices = np.full(self.columns.max(initial=0) + 2, -1, np.int32)
        indices[self.columns] = np.arange(len(self.columns))
        return indices


@dataclass(frozen=True)
class RidgeModel:
    """A reader's lift over the average reader for each target is 1 + vocabulary.encode(counts) @ coefficients."""

    vocabulary: FeatureVocabulary
    coefficients: FloatArray  # (feature_count, target_count)


@dataclass(frozen=True)
class RidgeStatistics:
    """Decayed sufficient statistics of the features X and the targets Y, which are centered on each day's mean."""

    vocabulary: FeatureVocabulary
    reader_count: float
    target_sums: FloatArray  # before centering
    gram: FloatArray  # XᵀX
    cross_products: FloatArray  # XᵀY

    @classmethod
    def create_empty(cls, vocabulary: FeatureVocabulary, target_count: int) -> Self:
        size = len(vocabulary.columns)
        return cls(vocabulary, 0.0, np.zeros(target_count), np.zeros((size, size)), np.zeros((size, target_count)))

    def add_readers(self, counts: csr_array, targets: csr_array) -> RidgeStatistics:
        """Return the statistics after one more day's readers. Those without features are ignored."""
        features = self.vocabulary.encode(counts).astype(np.float64)
        rows = np.flatnonzero(np.diff(features.indptr))
        if not len(rows):
            return self
        transposed, target_sums = features.T.tocsr(), targets[rows].sum(axis=0)
        cross_products = (transposed @ targets).toarray() - np.outer(transposed.sum(axis=1), target_sums / len(rows))
        return RidgeStatistics(
            self.vocabulary,
            _DAILY_DECAY * self.reader_count + len(rows),
            _DAILY_DECAY * self.target_sums + target_sums,
            _DAILY_DECAY * self.gram + (transposed @ features).toarray(),
            _DAILY_DECAY * self.cross_products + cross_products,
        )

    def solve_ridge(self) -> RidgeModel:
        """Solve with a penalty per target, larger for rare ones. The caller limits BLAS to one thread."""
        share = (self.target_sums + 1) / max(self.reader_count, 1)
        eigenvalues, basis = np.linalg.eigh(self.gram)
        slopes = basis @ (basis.T @ self.cross_products / (eigenvalues[:, None] + _L2_PENALTY / share))
        return RidgeModel(self.vocabulary, (slopes / share).astype(np.float32))


def normalize_rows_in_place(counts: csr_array, smoothing: float) -> csr_array:
    """Divide each row of `counts` by `row_sum + smoothing`, and return `counts`."""
    _scale_rows(counts.indptr, counts.data, float(smoothing))
    return counts


@jit_compile
def _scale_rows(indptr: IntArray, values: FloatArray, smoothing: float) -> None:
    for row in range(len(indptr) - 1):
        total = smoothing
        for entry in range(indptr[row], indptr[row + 1]):
            total += values[entry]
        for entry in range(indptr[row], indptr[row + 1]):
            values[entry] *= 1 / total
