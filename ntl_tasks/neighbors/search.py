"""Exact k-nearest neighbor search over genre profiles, by cosine similarity (the paper's equation 1).

Each block of queries makes two passes over the profiles, tile by tile:

1. Quantized cosines give each tile's maximum. The k-th largest maximum is a lower bound on the k-th neighbor's cosine.
2. Only about k tiles reach that bound. Their profiles within the quantization error of it get exact cosines.
"""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.sparse import csr_array

from ntl_tasks.common.arrays import FloatArray, IndexArray, IntArray
from ntl_tasks.common.hashing import mix_hash
from ntl_tasks.common.jit import jit_compile, jit_inline
from ntl_tasks.common.parallel import get_thread_count, map_blocks
from ntl_tasks.common.sparse import build_csr, get_entry_range
from ntl_tasks.neighbors.quantized import (
    COSINE_SCALE,
    TILE_SIZE,
    Int16Array,
    QuantizedRows,
    Tile,
    compute_cutoff,
    create_tile,
    fill_tile,
    quantize_rows,
    score_tile,
    select_lanes,
)

_MAX_BLOCK_SIZE = 4096  # queries: enough to amortize filling the tiles
_MIN_BLOCK_SIZE = 256  # with fewer, a second thread would only fill the same tiles again
_ROUNDING_SCALE = 1e12
NO_NEIGHBOR = -1


@dataclass(frozen=True)
class NeighborIndex:
    """A count matrix, quantized and deduplicated for search. Building it takes longer than a few queries."""

    matrix: csr_array
    vectors: QuantizedRows
    first_equal_rows: IndexArray
    earlier_copy_counts: IndexArray

    @classmethod
    def from_matrix(cls, matrix: csr_array) -> Self:
        return cls(matrix, quantize_rows(matrix), *find_duplicate_rows(matrix))

    def select_first_copies(self, count: int) -> QuantizedRows:
        rows = self.vectors.rows
        return self.vectors._replace(rows=rows[self.earlier_copy_counts[rows] < count])


def find_nearest_neighbors(queries: csr_array, index: NeighborIndex, k: int, min_similarity: float) -> csr_array:
    """Return (queries, indexed profiles): the cosines of each query's `k` nearest neighbors, from `min_similarity` up.

    Both hold counts, and `queries` may have more columns. Ties go to the lower row. An empty row matches nothing.
    """
    query_index, profile_count = NeighborIndex.from_matrix(queries), index.matrix.shape[0]
    distinct, profiles = query_index.select_first_copies(1), index.select_first_copies(k)  # later copies lose every tie
    query_count, k, thread_count = len(distinct.rows), min(k, len(profiles.rows)), get_thread_count()
    if not query_count or not len(profiles.rows):
        return csr_array((queries.shape[0], profile_count), dtype=np.float64)

    def search_rows(block: slice) -> tuple[IntArray, IndexArray, FloatArray]:
        rows = distinct.rows[block]
        return _search_block(distinct._replace(rows=rows), profiles, create_tile(queries[rows]), k, min_similarity)

    block_count = thread_count * math.ceil(query_count / (_MAX_BLOCK_SIZE * thread_count))
    blocks = map_blocks(search_rows, query_count, max(math.ceil(query_count / block_count), _MIN_BLOCK_SIZE))
    counts = np.zeros(queries.shape[0], np.int64)
    counts[distinct.rows], neighbors, cosines = map(np.concatenate, zip(*blocks, strict=True))
    return build_csr(cosines, neighbors, np.append(0, counts.cumsum()), profile_count)[query_index.first_equal_rows]


def _search_block(
    queries: QuantizedRows, profiles: QuantizedRows, tile: Tile, k: int, min_similarity: float
) -> tuple[IntArray, IndexArray, FloatArray]:
    """Return each query's neighbor count, and the concatenated rows and cosines of the neighbors."""
    query_count = len(queries.rows)
    maxima = np.empty((math.ceil(len(profiles.rows) / TILE_SIZE), query_count), np.int16)
    _compute_tile_maxima(maxima, queries, profiles, tile)
    thresholds = np.full(query_count, min_similarity, np.float64)
    if len(maxima) >= k:
        thresholds = np.maximum(thresholds, (np.partition(maxima, -k, axis=0)[-k] - 1) / COSINE_SCALE)

    # Each query's heap starts with k sentinels, which any profile that reaches the threshold displaces.
    cosines = np.nextafter(thresholds, -1).repeat(k).reshape(query_count, k)
    rows = _collect_neighbors(cosines, maxima, queries, profiles, tile)
    order = rows.argsort(axis=1)
    rows, cosines = np.take_along_axis(rows, order, axis=1), np.take_along_axis(cosines, order, axis=1)
    is_neighbor = rows != NO_NEIGHBOR
    return is_neighbor.sum(axis=1), rows[is_neighbor], cosines[is_neighbor]


@jit_compile
def _compute_tile_maxima(maxima: Int16Array, queries: QuantizedRows, profiles: QuantizedRows, tile: Tile) -> None:
    # Unpacking the tuples inside the loops would update every array's reference count in each iteration.
    query_rows, indptr, genres, _, quantized, _ = queries
    _, weights, out = tile
    for tile_index in range(len(maxima)):
        fill_tile(tile, profiles, tile_index)
        for query, row in enumerate(query_rows):
            maxima[tile_index, query] = score_tile(out, weights, genres, quantized, indptr[row], indptr[row + 1])


@jit_compile
def _collect_neighbors(
    cosines: FloatArray, maxima: Int16Array, queries: QuantizedRows, profiles: QuantizedRows, tile: Tile
) -> IndexArray:
    """Update each query's min-heap, its row of `cosines`, to the nearest neighbors', and return their rows."""
    query_rows, indptr, genres, counts, quantized, squared_norms = queries
    _, weights, tile_cosines = tile
    dense_query, lanes, flags = np.zeros(len(weights)), np.empty(TILE_SIZE, np.int32), np.empty(TILE_SIZE, np.uint8)
    rows, cutoffs = np.full(cosines.shape, NO_NEIGHBOR, np.int32), np.empty(len(query_rows), np.int16)
    for query, row in enumerate(query_rows):
        cutoffs[query] = compute_cutoff(cosines[query, 0], indptr[row + 1] - indptr[row])
    for tile_index in range(len(maxima)):
        fill_tile(tile, profiles, tile_index)
        tile_rows = profiles.rows[tile_index * TILE_SIZE : (tile_index + 1) * TILE_SIZE]
        for query, row in enumerate(query_rows):
            if maxima[tile_index, query] < cutoffs[query]:
                continue
            start, stop = indptr[row], indptr[row + 1]
            score_tile(tile_cosines, weights, genres, quantized, start, stop)
            for entry in range(start, stop):
                dense_query[genres[entry]] = counts[entry]
            for match in range(select_lanes(lanes, flags, tile_cosines, len(tile_rows), cutoffs[query])):
                profile_row = tile_rows[lanes[match]]
                cosine = _compute_cosine(dense_query, squared_norms[row], profiles, profile_row)
                if cosine > cosines[query, 0]:  # a tie loses, since rows are visited in ascending order
                    _replace_heap_root(rows, cosines, query, profile_row, cosine)
            for entry in range(start, stop):
                dense_query[genres[entry]] = 0
            cutoffs[query] = compute_cutoff(cosines[query, 0], stop - start)
    return rows


@jit_inline
def _compute_cosine(query: FloatArray, squared_norm: float, profiles: QuantizedRows, row: int) -> float:
    """Equation 1: G_u · G_u' / (√(G_u · G_u) √(G_u' · G_u')), rounded to 12 decimals."""
    product = 0.0
    for entry in get_entry_range(profiles.indptr, row):
        product += query[np.uint32(profiles.genres[entry])] * profiles.counts[entry]
    # Under one root it is a ratio of two exact integers, so mathematically equal cosines are equal floats.
    cosine = np.sqrt(product**2 / (squared_norm * profiles.squared_norms[row]))
    return np.rint(cosine * _ROUNDING_SCALE) / _ROUNDING_SCALE


@jit_inline
def _replace_heap_root(rows: IndexArray, cosines: FloatArray, query: int, row: int, cosine: float) -> None:
    """Replace the root of a query's heap, which is the lowest cosine with the highest row, and sift down."""
    k, one = np.uint64(rows.shape[1]), np.uint64(1)  # unsigned indices avoid numba's check for negative ones
    node, child = np.uint64(0), one
    while child < k:
        if child + one < k:
            left, right = cosines[query, child], cosines[query, child + one]
            child += np.uint64((right < left) | ((right == left) & (rows[query, child + one] > rows[query, child])))
        if cosine <= cosines[query, child]:  # `row` is the highest so far, so it ranks last among its ties
            break
        rows[query, node], cosines[query, node] = rows[query, child], cosines[query, child]
        node, child = child, child + child + one
    rows[query, node], cosines[query, node] = row, cosine


def find_duplicate_rows(matrix: csr_array) -> tuple[IndexArray, ...]:
    """For each row, return the index of the first equal row and the number of equal rows before it."""
    table = np.full(1 << (2 * matrix.shape[0]).bit_length(), -1, np.int32)  # a hash table with open addressing
    return _group_rows(matrix.indptr, matrix.indices, matrix.data, table)


@jit_compile
def _group_rows(indptr: IntArray, indices: IntArray, data: FloatArray, table: IndexArray) -> tuple[IndexArray, ...]:
    row_count = len(indptr) - 1
    hashes = np.empty(row_count, np.uint32)
    for row in range(row_count):
        state = np.uint64(0)
        for entry in range(indptr[row], indptr[row + 1]):
            state += mix_hash((np.uint64(indices[entry]) << np.uint64(32)) + np.uint64(data[entry]))
        hashes[row] = state

    first_rows, earlier_counts = np.empty(row_count, np.int32), np.empty(row_count, np.int32)
    group_sizes = np.zeros(row_count, np.int32)
    for row in range(row_count):
        slot = np.int64(hashes[row]) & (len(table) - 1)
        while table[slot] >= 0 and not (
            hashes[table[slot]] == hashes[row] and _is_same_row(indptr, indices, data, row, table[slot])
        ):
            slot = (slot + 1) & (len(table) - 1)
        if table[slot] < 0:
            table[slot] = row
        first_rows[row], earlier_counts[row] = table[slot], group_sizes[table[slot]]
        group_sizes[table[slot]] += 1
    return first_rows, earlier_counts


@jit_compile
def _is_same_row(indptr: IntArray, indices: IntArray, data: FloatArray, row: int, other: int) -> bool:
    if indptr[row + 1] - indptr[row] != indptr[other + 1] - indptr[other]:
        return False
    shift = indptr[other] - indptr[row]
    for entry in range(indptr[row], indptr[row + 1]):
        if indices[entry] != indices[entry + shift] or data[entry] != data[entry + shift]:
            return False
    return True
