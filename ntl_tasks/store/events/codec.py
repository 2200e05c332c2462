"""The binary encoding of segments and lineage records. Databases hold these bytes, so a change needs a migration."""

import numpy as np
import pyarrow as pa

from ntl_tasks.common.timestamps import MIN_TIMESTAMP
from ntl_tasks.store.db.copy import decode_integers
from ntl_tasks.store.events.event_types import EventType
from ntl_tasks.store.events.records import NULL_KEY, EventRecords, LineageRecord

_UNCHANGED = np.iinfo(np.int64).min  # encodes a number that equals the base record's

type Bytes = memoryview | bytes


def encode_segment(event_type: EventType, records: EventRecords, originals: EventRecords) -> tuple[bytes | None, ...]:
    """Return the columns key_pairs, timestamps, event_values and original_records of ntl_data.event_segments."""
    original_lineage = LineageRecord(np.arange(len(records)), originals.timestamp, originals.value)
    return (
        records.key_pair.astype(">i8").tobytes(),
        records.timestamp.astype(">i8").tobytes() if (records.timestamp != MIN_TIMESTAMP).any() else None,
        records.value.astype(f">i{event_type.value_bytes}").tobytes() if (records.value != NULL_KEY).any() else None,
        encode_lineage(original_lineage, records) if records.mark_changes(originals).any() else None,
    )


def decode_segment(event_type: EventType, pairs: Bytes, timestamps: Bytes | None, values: Bytes | None) -> EventRecords:
    count = len(pairs) // 8
    return EventRecords(
        decode_integers(pairs, 8),
        decode_integers(timestamps, 8) if timestamps else np.full(count, MIN_TIMESTAMP),
        np.frombuffer(values, f">i{event_type.value_bytes}").astype(np.int64) if values else np.full(count, NULL_KEY),
    )


def decode_originals(records: EventRecords, payload: Bytes | None) -> EventRecords:
    """Return a segment's `records` as they were first stored, given its column original_records."""
    if payload is None:
        return records
    lineage = decode_lineage(payload, len(records), records)
    return EventRecords(records.key_pair, lineage.timestamp, lineage.value)


def encode_lineage(lineage: LineageRecord, base: EventRecords) -> bytes:
    """Zstandard over three rows of little-endian int64: index deltas, and timestamps and values relative to `base`."""
    rows = np.empty((3, len(lineage.indices)), "<i8")
    rows[0] = np.diff(lineage.indices, prepend=0)
    rows[1] = np.where(lineage.timestamp == base.timestamp[lineage.indices], _UNCHANGED, lineage.timestamp)
    rows[2] = np.where(lineage.value == base.value[lineage.indices], _UNCHANGED, lineage.value)
    # Lower levels miss that the runs repeat every eight bytes: they take ten times as long, for far more bytes.
    return pa.Codec("zstd", 3).compress(rows, asbytes=True)


def decode_lineage(payload: Bytes, record_count: int, base: EventRecords) -> LineageRecord:
    deltas, timestamp, value = np.frombuffer(pa.decompress(payload, record_count * 24, "zstd"), "<i8").reshape(3, -1)
    indices = np.cumsum(deltas)
    timestamp = np.where(timestamp == _UNCHANGED, base.timestamp[indices], timestamp)
    return LineageRecord(indices, timestamp, np.where(value == _UNCHANGED, base.value[indices], value))
