"""Top-k cosine similarity between sparse vectors, through an inverted index. The kNN models find neighbors with it."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array, vstack

from ntl_tasks.common.arrays import FloatArray, IntArray
from ntl_tasks.common.jit import jit_compile, jit_inline
from ntl_tasks.common.parallel import map_blocks
from ntl_tasks.common.sparse import KernelCsr, build_csr, compute_column_norms, to_kernel_csr
from ntl_tasks.common.top_k import create_top_k_buffer, select_top_k

_BUFFER_SLACK = 256  # cosines beyond k that are buffered before the lowest are dropped
_QUERIES_PER_BLOCK = 8192


class CosineIndex(NamedTuple):
    """An inverted index: the columns of `matrix` are the vectors to search."""

    matrix: KernelCsr
    norms: FloatArray


def build_cosine_index(matrix: csr_array) -> CosineIndex:
    return CosineIndex(to_kernel_csr(matrix), compute_column_norms(matrix))


def compute_top_k_cosines(
    queries: csr_array, norms: FloatArray, index: CosineIndex, self_columns: IntArray, k: int | None = None
) -> csr_array:
    """Return (queries, indexed vectors): each query's `k` highest positive cosines, rounded to 12 decimals.

    Ties go to the lower column, and `k=None` keeps all. `norms` are those of the queries' full vectors.
    `self_columns` holds each query's own column in `index`, which is excluded, or -1.
    """
    column_count, self_columns = index.matrix.column_count, self_columns.astype(np.int64)
    k = min(k or column_count, column_count)
    return build_csr(*_compute_top_k_cosines(to_kernel_csr(queries), norms, index, self_columns, k), column_count)


def compute_top_k_cosines_in_blocks(
    queries: csr_array, norms: FloatArray, index: CosineIndex, self_columns: IntArray, k: int | None = None
) -> csr_array:
    def compute_block(rows: slice) -> csr_array:
        return compute_top_k_cosines(queries[rows], norms[rows], index, self_columns[rows], k)

    blocks = map_blocks(compute_block, len(norms), _QUERIES_PER_BLOCK)
    return vstack(blocks, format="csr") if blocks else csr_array((0, index.matrix.column_count))


@jit_compile
def _compute_top_k_cosines(
    queries: KernelCsr, norms: FloatArray, index: CosineIndex, self_columns: IntArray, k: int
) -> tuple[FloatArray, IntArray, IntArray]:
    term_counts = _count_terms(queries, index.matrix)
    capacity = np.minimum(term_counts, k).sum()
    data, indices, indptr = np.empty(capacity), np.empty(capacity, np.int32), np.zeros(len(term_counts) + 1, np.int64)
    sums, touched = np.zeros(index.matrix.column_count), np.empty(np.append(term_counts, 0).max(), np.uint32)
    top = create_top_k_buffer(len(sums))
    for row in range(len(term_counts)):
        count, threshold, scale = 0, 1.0, 1e12 / norms[row]
        for column in touched[: _accumulate_row(queries, row, index.matrix, sums, touched)]:
            cosine, sums[column] = np.rint(sums[column] * scale / index.norms[column]), 0
            top.score[count], top.tie_break_key[count], top.item[count] = cosine, column, column
            count += (cosine >= threshold) & (column != self_columns[row])
            if count == k + _BUFFER_SLACK:
                count = select_top_k(top, count, k)
                threshold = top.score[k - 1]
        count = select_top_k(top, count, k) if count > k else count
        start = indptr[row]
        for offset in range(count):
            data[start + offset], indices[start + offset] = top.score[offset] / 1e12, top.item[offset]
        indptr[row + 1] = start + count
    return data[: indptr[-1]], indices[: indptr[-1]], indptr


@jit_compile
def _count_terms(left: KernelCsr, right: KernelCsr) -> IntArray:
    """Count the multiplications in each row of left @ right. Written inside its caller, this slows that by a third."""
    counts = np.zeros(len(left.indptr) - 1, np.int64)
    for row in range(len(counts)):
        for feature in left.indices[left.indptr[row] : left.indptr[row + 1]]:
            counts[row] += np.int64(right.indptr[feature + 1] - right.indptr[feature])
    return counts


@jit_inline
def _accumulate_row(left: KernelCsr, row: int, right: KernelCsr, sums: FloatArray, touched: NDArray[np.uint32]) -> int:
    """Add (left @ right)[row] to `sums` and list its columns in `touched`, twice if a sum passes through 0."""
    count = np.uint64(0)
    for entry in range(left.indptr[row], left.indptr[row + 1]):
        feature, weight = left.indices[entry], np.float64(left.data[entry])
        for right_entry in range(right.indptr[feature], right.indptr[feature + 1]):
            column = right.indices[right_entry]
            touched[count] = column
            count += np.uint64(sums[column] == 0)  # a branch here would be mispredicted half the time
            sums[column] += weight * right.data[right_entry]
    return np.int64(count).item()
