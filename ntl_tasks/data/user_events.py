"""A CSR index of events by user."""

from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from ntl_tasks.common.arrays import FloatArray, IndexArray, IntArray, TimestampArray
from ntl_tasks.common.jit import jit_compile
from ntl_tasks.common.parallel import map_blocks
from ntl_tasks.common.sparse import get_entry_range

_MAX_RANK_SORT_SIZE = 128  # a rank sort takes quadratic time
_VECTOR_WIDTH = 16  # a loop of fixed length is unrolled into vector instructions


class UserEventIndex(NamedTuple):
    """User u's events are indptr[u]:indptr[u + 1], sorted by column: the article or the genre."""

    indptr: IntArray
    columns: IndexArray
    timestamps: TimestampArray
    values: FloatArray | None  # ratings or counts. Kernels take it separately: numba prunes only on None arguments

    def count_events(self, users: IndexArray) -> int:
        return int((self.indptr[users + 1] - self.indptr[users]).sum())

    def select_since(self, since: int) -> Self:
        events = np.flatnonzero(self.timestamps >= since)
        values = None if self.values is None else self.values[events]
        return type(self)(events.searchsorted(self.indptr), self.columns[events], self.timestamps[events], values)


def group_by_user(
    users: IndexArray,
    user_map: IndexArray,
    columns: IntArray,
    column_map: IndexArray,
    timestamps: TimestampArray,
    values: FloatArray | IntArray | None,
) -> UserEventIndex:
    """Index the parallel event arrays. `user_map` and `column_map` give the new index of each user and column."""
    indptr, keys = _sort_by_user(users, user_map, columns, column_map)
    sorted_columns = np.empty(len(keys), np.int32)
    sorted_values = None if values is None else np.empty(len(keys), np.float32)

    def sort_block(block: slice) -> None:
        events = slice(indptr[block.start], indptr[block.stop])
        sorted_keys = _sort_segments(indptr[block.start : block.stop + 1] - events.start, keys[events])
        input_indices = sorted_keys & 0xFFFFFFFF
        sorted_columns[events] = sorted_keys >> 32
        keys[events] = timestamps[input_indices]  # reuses the memory of the keys
        if values is not None and sorted_values is not None:
            sorted_values[events] = values[input_indices]

    map_blocks(sort_block, len(user_map), 4096)
    return UserEventIndex(indptr, sorted_columns, keys, sorted_values)


@jit_compile
def _sort_by_user(
    users: IndexArray, user_map: IndexArray, columns: IntArray, column_map: IndexArray
) -> tuple[IntArray, NDArray[np.int64]]:
    """Run a counting sort by user. Return the indptr, and for each event the key `column << 32 | input index`."""
    counts = np.zeros(len(user_map), np.int64)
    for user in users:
        counts[user] += 1
    indptr = np.zeros(len(user_map) + 1, np.int64)
    indptr[user_map + 1] = counts
    indptr = np.cumsum(indptr)
    cursors, keys = indptr[user_map], np.empty(len(users), np.int64)
    for event, user in enumerate(users):
        keys[cursors[user]] = (np.int64(column_map[columns[event]]) << 32) | event
        cursors[user] += 1
    return indptr, keys


@jit_compile
def _sort_segments(indptr: IntArray, keys: NDArray[np.int64]) -> NDArray[np.int64]:
    """Sort each user's keys by counting the lower ones. Unlike a quicksort, this has no branch to mispredict."""
    sorted_keys, segment = np.empty_like(keys), np.empty(_MAX_RANK_SORT_SIZE + _VECTOR_WIDTH, np.int64)
    for user in range(len(indptr) - 1):
        start, count = indptr[user], indptr[user + 1] - indptr[user]
        if count > _MAX_RANK_SORT_SIZE:
            sorted_keys[start : start + count] = np.sort(keys[start : start + count])
            continue
        for index, event in enumerate(get_entry_range(indptr, user)):
            segment[index] = keys[event]
        for offset in range(_VECTOR_WIDTH):
            segment[np.uint64(count + offset)] = np.iinfo(np.int64).max
        for index in range(count):
            rank = 0
            for chunk_start in range(0, count, _VECTOR_WIDTH):
                for offset in range(_VECTOR_WIDTH):
                    rank += segment[np.uint64(chunk_start + offset)] < segment[index]
            sorted_keys[start + rank] = segment[index]
    return sorted_keys
