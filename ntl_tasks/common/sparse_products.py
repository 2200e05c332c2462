"""Sparse matrix products in which each result row is computed independently, in a fixed order.

A BLAS product is faster, but its last bits depend on the other rows and on the thread count.
"""

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from ntl_tasks.common.arrays import FloatArray
from ntl_tasks.common.jit import jit_compile, jit_inline
from ntl_tasks.common.sparse import KernelCsr, build_csr, to_kernel_csr, with_values

_LANE_COUNT = 128  # rows that `multiply_to_dense` processes at once, one per SIMD lane
_TILE_SIZE = 64  # result columns that it transposes at once


def multiply_sparse(left: csr_array, right: csr_array) -> csr_array:
    """Return left @ right in float64, without stored zeros. A `right` of another dtype is converted on every call."""
    # SciPy emits each row's columns in reverse order of first use. Later sums depend on that order, so restore it.
    result = with_values(left, left.data.astype(np.float64))[::-1] @ right
    indptr = result.nnz - result.indptr[::-1]
    return build_csr(result.data[::-1].copy(), result.indices[::-1].copy(), indptr, right.shape[1])


def multiply_to_dense(left: csr_array, right: KernelCsr) -> NDArray[np.float32]:
    """Return left @ right.T as a dense matrix. Columns of `left` beyond those of `right` are ignored."""
    result = np.empty((left.shape[0], len(right.indptr) - 1), np.float32)
    _multiply_to_dense(to_kernel_csr(left), right, result)
    return result


def compute_pair_products(left: csr_array, right: KernelCsr, pairs: csr_array) -> FloatArray:
    """Return (left @ right.T)[row, column] for each stored entry of `pairs`."""
    return _compute_pair_products(to_kernel_csr(left), right, to_kernel_csr(pairs))


@jit_compile
def _multiply_to_dense(left: KernelCsr, right: KernelCsr, result: NDArray[np.float32]) -> None:
    row_count, column_count = result.shape
    transposed = np.empty((right.column_count, _LANE_COUNT), np.float32)
    tile = np.empty((_TILE_SIZE, _LANE_COUNT), np.float32)
    for first_row in range(0, row_count, _LANE_COUNT):
        lane_count = min(_LANE_COUNT, row_count - first_row)
        transposed[:] = 0
        for lane in range(lane_count):
            for entry in range(left.indptr[first_row + lane], left.indptr[first_row + lane + 1]):
                if left.indices[entry] < right.column_count:
                    transposed[left.indices[entry], lane] = left.data[entry]
        for first_column in range(0, column_count, _TILE_SIZE):
            tile_size = min(_TILE_SIZE, column_count - first_column)
            tile[:] = 0
            for offset in range(tile_size):
                _add_weighted_rows(right, first_column + offset, transposed, tile[offset])
            for lane in range(lane_count):
                output = result[first_row + lane, first_column : first_column + tile_size]
                for offset in range(tile_size):
                    output[offset] = tile[offset, lane]


@jit_inline
def _add_weighted_rows(weights: KernelCsr, row: int, table: FloatArray, sums: FloatArray) -> None:
    """Add weights[row] @ table to `sums`, unrolled by four to save most loads and stores of `sums`."""
    entry, end = np.int64(weights.indptr[row]), np.int64(weights.indptr[row + 1])
    data, indices = weights.data, weights.indices
    while entry + 4 <= end:
        a, b, c, d = data[entry], data[entry + 1], data[entry + 2], data[entry + 3]
        i, j, k, m = indices[entry], indices[entry + 1], indices[entry + 2], indices[entry + 3]
        for lane in range(len(sums)):
            sums[lane] += (a * table[i, lane] + b * table[j, lane]) + (c * table[k, lane] + d * table[m, lane])
        entry += 4
    for remainder in range(entry, end):
        a, i = data[remainder], indices[remainder]
        for lane in range(len(sums)):
            sums[lane] += a * table[i, lane]


@jit_compile
def _compute_pair_products(left: KernelCsr, right: KernelCsr, pairs: KernelCsr) -> FloatArray:
    products, dense_row = np.zeros(len(pairs.indices)), np.zeros(left.column_count)
    for row in range(len(pairs.indptr) - 1):
        entries = slice(left.indptr[row], left.indptr[row + 1])
        dense_row[left.indices[entries]] = left.data[entries]
        for pair in range(pairs.indptr[row], pairs.indptr[row + 1]):
            for entry in range(right.indptr[pairs.indices[pair]], right.indptr[pairs.indices[pair] + 1]):
                products[pair] += dense_row[right.indices[entry]] * right.data[entry]
        dense_row[left.indices[entries]] = 0
    return products
