"""Cosines quantized to int16, a SIMD prefilter for the nearest neighbor search.

A quantized cosine is a close lower bound of the exact one (see `compute_cutoff`). Profiles are densified one tile at a
time, genre-major, so a query costs only its own genres and the whole matrix is never dense.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from ntl_tasks.common.arrays import FloatArray, IndexArray, IntArray, find_indices
from ntl_tasks.common.jit import jit_compile, jit_inline
from ntl_tasks.common.sparse import get_entry_range

type Int16Array = NDArray[np.int16]

TILE_SIZE = 512  # profiles; with 39 genres a tile fits the L1 cache
_QUANTIZED_NORM = 2**15 - 1
COSINE_SCALE = _QUANTIZED_NORM**2 / 2**16  # the quantized value of a cosine of 1


class QuantizedRows(NamedTuple):
    """Selected non-empty rows of a CSR count matrix. All arrays but `rows` cover the whole matrix."""

    rows: IndexArray
    indptr: IntArray
    genres: IntArray
    counts: FloatArray
    quantized: Int16Array  # `counts`, with each row scaled to the norm _QUANTIZED_NORM
    squared_norms: FloatArray


class Tile(NamedTuple):
    """One thread's scratch space."""

    query_genres: IntArray  # only these rows of `weights` are valid
    weights: Int16Array  # (genre_count, TILE_SIZE)
    cosines: Int16Array  # (TILE_SIZE,), of one query


def quantize_rows(matrix: csr_array) -> QuantizedRows:
    quantized, squared_norms = _quantize_counts(matrix.indptr, matrix.data)
    rows = find_indices(squared_norms > 0)
    return QuantizedRows(rows, matrix.indptr, matrix.indices, matrix.data, quantized, squared_norms)


def create_tile(queries: csr_array) -> Tile:
    """Allocate a tile whose rows are aligned to cache lines, which makes them nearly twice as fast to read."""
    size = (queries.shape[1] + 1) * TILE_SIZE
    memory = np.empty(size + 32, np.int16)
    aligned = memory[-memory.ctypes.data % 64 // memory.itemsize :][:size].reshape(-1, TILE_SIZE)
    return Tile(np.unique(queries.indices), aligned[1:], aligned[0])


@jit_compile
def fill_tile(tile: Tile, profiles: QuantizedRows, tile_index: int) -> None:
    for genre in tile.query_genres:
        for lane in range(TILE_SIZE):
            tile.weights[genre, lane] = 0
    for lane, row in enumerate(profiles.rows[tile_index * TILE_SIZE : (tile_index + 1) * TILE_SIZE]):
        for entry in get_entry_range(profiles.indptr, row):
            tile.weights[np.uint32(profiles.genres[entry]), lane] = profiles.quantized[entry]


@jit_inline
def score_tile(out: Int16Array, weights: Int16Array, genres: IntArray, query: Int16Array, start: int, stop: int) -> int:
    """Write to `out` the quantized cosines of `query[start:stop]` with a tile's `weights`, and return the maximum."""
    for lane in range(TILE_SIZE):
        out[lane] = 0
    for entry in range(start, stop, 4):  # unrolled, so that `out` is read and written a quarter as often
        genre_a, a = _get_entry(genres, query, entry, stop)
        genre_b, b = _get_entry(genres, query, entry + 1, stop)
        genre_c, c = _get_entry(genres, query, entry + 2, stop)
        genre_d, d = _get_entry(genres, query, entry + 3, stop)
        for lane in range(TILE_SIZE):
            out[lane] += (
                _multiply_high(a, weights[genre_a, lane])
                + _multiply_high(b, weights[genre_b, lane])
                + _multiply_high(c, weights[genre_c, lane])
                + _multiply_high(d, weights[genre_d, lane])
            )
    maximum = np.int16(0)
    for lane in range(TILE_SIZE):
        maximum = max(maximum, out[lane])
    return int(maximum)


@jit_inline
def compute_cutoff(cosine: float, genre_count: int) -> int:
    """Return the lowest quantized value that `cosine` can have for a query with `genre_count` genres.

    Truncation costs each product under 1, and all the factors together under √genre_count.
    """
    return max(0, int(cosine * COSINE_SCALE - genre_count - np.sqrt(genre_count)) - 1)


@jit_inline
def select_lanes(lanes: IndexArray, flags: NDArray[np.uint8], cosines: Int16Array, count: int, cutoff: int) -> int:
    """Write to `lanes` the indices at which `cosines[:count] >= cutoff`, and return their number."""
    for lane in range(TILE_SIZE):
        flags[lane] = cosines[lane] >= cutoff
    match_count = 0
    for word, packed_flags in enumerate(flags.view(np.uint64)):
        if packed_flags:
            for lane in range(8 * word, min(8 * word + 8, count)):
                lanes[match_count] = lane
                match_count += flags[lane]
    return match_count


@jit_compile
def _get_entry(genres: IntArray, quantized: Int16Array, entry: int, stop: int) -> tuple[int, np.int16]:
    """Return a genre and its weight, which is 0 from `stop` on."""
    last = min(entry, stop - 1)
    return genres[last], quantized[last] if entry < stop else np.int16(0)


@jit_compile
def _multiply_high(a: np.int16, b: np.int16) -> np.int16:
    """Return the upper 16 bits of the product. This form compiles to one instruction."""
    return np.int16(np.int32(a * b) >> 16)


@jit_compile
def _quantize_counts(indptr: IntArray, counts: FloatArray) -> tuple[Int16Array, FloatArray]:
    quantized, squared_norms = np.empty(len(counts), np.int16), np.empty(len(indptr) - 1)
    for row in range(len(squared_norms)):
        squared_norm = 0.0
        for entry in range(indptr[row], indptr[row + 1]):
            squared_norm += np.float64(counts[entry]) ** 2
        squared_norms[row] = squared_norm
        scale = _QUANTIZED_NORM / np.sqrt(squared_norm) if squared_norm else 0.0
        for entry in range(indptr[row], indptr[row + 1]):
            quantized[entry] = counts[entry] * scale
    return quantized, squared_norms
