"""The record format that all event types share.

A partition holds the records of one bucket of entity keys, and for reads of one UTC day. It is stored as segments of
packed arrays, because a row and an index entry per event would cost ten times as much to write and to read.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

NULL_KEY = -1  # a missing key or value
BUCKET_BITS = 14  # must equal the shift in ntl_data.get_bucket
BUCKET_SIZE = 1 << BUCKET_BITS


@dataclass(frozen=True)
class EventRecords:
    """int64 arrays of shape (record_count,)."""

    key_pair: np.ndarray  # entity_key << 32 | item_key
    timestamp: np.ndarray  # MIN_TIMESTAMP for none
    value: np.ndarray

    def __len__(self) -> int:
        return len(self.key_pair)

    def __getitem__(self, rows: np.ndarray | slice) -> EventRecords:
        return EventRecords(self.key_pair[rows], self.timestamp[rows], self.value[rows])

    @property
    def entity_key(self) -> np.ndarray:
        return self.key_pair >> 32

    @property
    def item_key(self) -> np.ndarray:
        return self.key_pair & 0xFFFFFFFF

    def mark_time_range(self, since: int, until: int) -> np.ndarray:
        return (self.timestamp >= since) & (self.timestamp < until)

    def mark_changes(self, other: EventRecords) -> np.ndarray:
        return (self.timestamp != other.timestamp) | (self.value != other.value)


EMPTY_RECORDS = EventRecords(*np.empty((3, 0), np.int64))


@dataclass(frozen=True)
class LineageRecord:
    """The timestamps and values that one file load supplied for the records at `indices` of a partition."""

    indices: np.ndarray  # ascending
    timestamp: np.ndarray
    value: np.ndarray

    def __getitem__(self, rows: np.ndarray) -> LineageRecord:
        return LineageRecord(self.indices[rows], self.timestamp[rows], self.value[rows])


def concatenate_records(parts: Sequence[EventRecords]) -> EventRecords:
    columns = zip(*((part.key_pair, part.timestamp, part.value) for part in (EMPTY_RECORDS, *parts)), strict=True)
    return EventRecords(*map(np.concatenate, columns))
