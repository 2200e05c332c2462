"""CSR matrices: construction, selection, sums and norms. Every sum adds the entries in their stored order."""

from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from ntl_tasks.common.arrays import BoolArray, FloatArray, IndexArray, IntArray
from ntl_tasks.common.jit import jit_compile


class HasIndptr(Protocol):
    @property
    def indptr(self) -> IntArray: ...


class KernelCsr(NamedTuple):
    """A CSR matrix as compiled kernels take it. Unsigned indices avoid numba's check for negative ones."""

    indptr: NDArray[np.uint64]
    indices: NDArray[np.uint32]
    data: FloatArray
    column_count: int


def to_kernel_csr(matrix: csr_array) -> KernelCsr:
    indices = matrix.indices.astype(np.int32, copy=False).view(np.uint32)
    return KernelCsr(matrix.indptr.astype(np.uint64), indices, matrix.data, matrix.shape[1])


def build_csr(data: NDArray[np.generic], indices: IntArray, indptr: IntArray, column_count: int) -> csr_array:
    """Wrap the arrays in a CSR matrix, with 32-bit indices where they fit."""
    index_type = np.int32 if indptr[-1] < 2**31 else np.int64
    arrays = (data, indices.astype(index_type, copy=False), indptr.astype(index_type, copy=False))
    return csr_array(arrays, shape=(len(indptr) - 1, column_count))


def with_values(matrix: csr_array, values: NDArray[np.generic]) -> csr_array:
    return build_csr(values, matrix.indices, matrix.indptr, matrix.shape[1])


def filter_entries(matrix: csr_array, mask: BoolArray) -> csr_array:
    entries = np.flatnonzero(mask)
    indptr = entries.searchsorted(matrix.indptr)
    return build_csr(matrix.data[entries], matrix.indices[entries], indptr, matrix.shape[1])


def get_row_indices(matrix: HasIndptr) -> IndexArray:
    """Return the row index of each stored entry."""
    return np.repeat(np.arange(len(matrix.indptr) - 1, dtype=np.int32), np.diff(matrix.indptr))


@jit_compile
def get_entry_range(indptr: IntArray, row: int) -> range:
    """Return range(indptr[row], indptr[row + 1]), unsigned to avoid numba's check for negative indices."""
    return range(np.uint64(indptr[row]), np.uint64(indptr[row + 1]))


def gather_row_entries(indptr: IntArray, rows: IntArray) -> tuple[IntArray, IntArray]:
    """Return the concatenated entry indices of `rows`, and the indptr of that selection."""
    lengths = indptr[rows + 1] - indptr[rows]
    new_indptr = np.append(0, np.cumsum(lengths))
    return np.repeat(indptr[rows] - new_indptr[:-1], lengths) + np.arange(new_indptr[-1]), new_indptr


def compute_row_sums(matrix: csr_array, values: FloatArray) -> FloatArray:
    """Sum `values`, one per entry of `matrix`, by row in float64. `sum(axis=1)` would add in another order."""
    return with_values(matrix, values) @ np.ones(matrix.shape[1])


def compute_row_norms(matrix: csr_array) -> FloatArray:
    return np.sqrt(compute_row_sums(matrix, np.square(matrix.data, dtype=np.float64)))


def compute_column_norms(matrix: csr_array) -> FloatArray:
    return np.sqrt(with_values(matrix, np.square(matrix.data, dtype=np.float64)).T @ np.ones(matrix.shape[0]))


@jit_compile
def sum_by_index(indices: IntArray, weights: FloatArray | None, length: int) -> FloatArray:
    """Like np.bincount, without its 64-bit copies of `indices` and `weights`."""
    sums = np.zeros(length)
    for entry, index in enumerate(indices):
        sums[index] += 1 if weights is None else weights[entry]
    return sums


def sum_by_column(
    indptr: IntArray, columns: IntArray, weights: FloatArray, column_count: int, min_weight: float = 0
) -> csr_array:
    """Sum each row's `weights` by column in float32, skipping column -1 and weights of at most `min_weight`."""
    return build_csr(*_sum_by_column(indptr, columns, weights, column_count, float(min_weight)), column_count)


@jit_compile
def _sum_by_column(
    indptr: IntArray, columns: IntArray, weights: FloatArray, column_count: int, min_weight: float
) -> tuple[FloatArray, IntArray, IntArray]:
    data, indices = np.empty(len(columns), np.float32), np.empty(len(columns), np.int32)
    new_indptr, sums, size = np.zeros(len(indptr), np.int64), np.zeros(column_count, np.float32), np.uint64(0)
    for row in range(len(indptr) - 1):
        for entry in get_entry_range(indptr, row):
            if (columns[entry] >= 0) & (weights[entry] > min_weight):
                column = np.uint32(columns[entry])
                indices[size] = column  # branchless: the next column overwrites a repeated one
                size += np.uint64(sums[column] == 0)
                sums[column] += weights[entry]
        new_indptr[row + 1] = size
        for output in get_entry_range(new_indptr, row):
            column = np.uint32(indices[output])
            data[output], sums[column] = sums[column], 0
    return data[:size], indices[:size], new_indptr
