"""Point-in-time genre profiles: each user's number of installed apps per genre, the paper's matrix G."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.sparse import csr_array

from ntl_tasks.common.arrays import FloatArray, IndexArray, IntArray, TimestampArray
from ntl_tasks.common.jit import jit_compile
from ntl_tasks.common.sparse import build_csr, get_entry_range
from ntl_tasks.data.user_events import UserEventIndex


@dataclass(frozen=True)
class ProfileIndex:
    """Most installs precede every time that will be queried, so they are summed into a checkpoint."""

    checkpoint_at: int
    checkpoint_counts: csr_array  # (user_count, genre_count)
    later_installs: UserEventIndex

    @classmethod
    def from_installs(cls, installs: UserEventIndex, genre_count: int, checkpoint_at: int) -> Self:
        users, genres = np.arange(len(installs.indptr) - 1, dtype=np.int32), np.arange(genre_count, dtype=np.int32)
        index = cls(checkpoint_at, csr_array((len(users), genre_count), dtype=np.float32), installs)
        counts = index.get_profiles(users, np.full(len(users), checkpoint_at), genres, genre_count)
        return cls(checkpoint_at, counts.copy(), installs.select_since(checkpoint_at))

    def get_profiles(
        self, users: IndexArray, as_of: TimestampArray, genre_columns: IndexArray, column_count: int
    ) -> csr_array:
        """Return the counts of each user's installs before their `as_of`, without the genres of column -1."""
        assert (as_of >= self.checkpoint_at).all()
        counts, installs = self.checkpoint_counts, self.later_installs
        checkpoint = (counts.indptr, counts.indices, counts.data)
        parts = _gather_entries(checkpoint, installs, installs.values, users, as_of, genre_columns)
        matrix = build_csr(*parts, column_count)
        matrix.sum_duplicates()
        matrix.eliminate_zeros()
        return matrix


@jit_compile
def _gather_entries(
    checkpoint: tuple[IntArray, IntArray, FloatArray],
    later: UserEventIndex,
    counts: FloatArray | None,
    users: IndexArray,
    as_of: TimestampArray,
    genre_columns: IndexArray,
) -> tuple[FloatArray, IndexArray, IntArray]:
    """Return CSR (data, indices, indptr). Branchless: every entry is written, and the next overwrites a skipped one."""
    (base_indptr, base_genres, base_counts), (later_indptr, genres, timestamps, _) = checkpoint, later
    capacity = (base_indptr[users + 1] - base_indptr[users] + later_indptr[users + 1] - later_indptr[users]).sum()
    data, indices = np.empty(capacity, np.float32), np.empty(capacity, np.int32)
    indptr, end = np.zeros(len(users) + 1, np.int64), np.uint64(0)
    for row, user in enumerate(users):
        for entry in get_entry_range(base_indptr, user):
            indices[end], data[end] = genre_columns[base_genres[entry]], base_counts[entry]
            end += np.uint64(indices[end] >= 0)
        for entry in get_entry_range(later_indptr, user):
            indices[end], data[end] = genre_columns[genres[entry]], 1.0 if counts is None else counts[entry]
            end += np.uint64((indices[end] >= 0) & (timestamps[entry] < as_of[row]))
        indptr[row + 1] = end
    return data[:end], indices[:end], indptr
