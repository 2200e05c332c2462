"""Reading and rewriting the partitions of an event type. Every write requires `lock_event_store`."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from ntl_tasks.common.timestamps import HOUR_US, MAX_TIMESTAMP, MIN_TIMESTAMP
from ntl_tasks.store.db.copy import copy_rows_in, copy_rows_out, fetch_raw_rows
from ntl_tasks.store.db.engine import Transaction
from ntl_tasks.store.events import codec, deduplication
from ntl_tasks.store.events.deduplication import SourcePriority, create_placeholders, get_source_priority
from ntl_tasks.store.events.event_types import EventType
from ntl_tasks.store.events.records import BUCKET_BITS, EMPTY_RECORDS, EventRecords, LineageRecord, concatenate_records
from ntl_tasks.store.events.sorting import mark_run_starts

_DAY_US = 24 * HOUR_US
_RECORDS_PER_COPY = 1 << 19

type RecordFilter = Callable[[EventRecords], np.ndarray]


class PartitionKey(NamedTuple):
    day: int  # since 1970; 0 unless the event type is partitioned by day
    bucket: int


class PartitionDelta(NamedTuple):
    """A record whose timestamp or value changed is both deleted and inserted."""

    inserted: EventRecords
    deleted: EventRecords
    after: EventRecords  # the whole partition


class _Partition(NamedTuple):
    key: PartitionKey
    records: EventRecords = EMPTY_RECORDS
    originals: EventRecords = EMPTY_RECORDS  # as first stored; lineage is encoded relative to them
    segment_lengths: Sequence[int] = ()


def scan_segments[T](
    transaction: Transaction, event_type: EventType, callback: Callable[[EventRecords], T], **filters: Any
) -> list[T]:
    """Return the result of `callback` for each segment that `get_scan_range(event_type, **filters)` selects."""
    results: list[T] = []

    def process_row(*row: Any) -> None:
        results.append(callback(codec.decode_segment(event_type, *row)))

    copy_rows_out(transaction, "partitions.scan", process_row, **get_scan_range(event_type, **filters))
    return results


def read_all_records(transaction: Transaction, event_type: EventType, keys: np.ndarray | None = None) -> EventRecords:
    """Return the records of `event_type`, optionally only those whose entity key is in `keys`."""
    records = concatenate_records(scan_segments(transaction, event_type, lambda segment: segment, entity_keys=keys))
    return records if keys is None else records[np.isin(records.entity_key, keys)]


def get_scan_range(
    event_type: EventType, since: int = MIN_TIMESTAMP, until: int = MAX_TIMESTAMP, entity_keys: np.ndarray | None = None
) -> dict[str, object]:
    """Return the query parameters that select the partitions of [since, until), optionally of `entity_keys` only."""
    first_day, last_day = (since // _DAY_US, (until - 1) // _DAY_US) if event_type.is_partitioned_by_day else (0, 0)
    buckets = None if entity_keys is None else np.unique(entity_keys >> BUCKET_BITS).tolist()
    return {"event_type": event_type.name, "first_day": first_day, "last_day": last_day, "buckets": buckets}


class PartitionWriter:
    """Each public method is a generator, whose writes are complete once it is exhausted."""

    def __init__(self, transaction: Transaction, event_type: EventType) -> None:
        self._transaction, self._type = transaction, event_type
        self._segment_rows: list[tuple[Any, ...]] = []
        self._lineage_rows: list[tuple[Any, ...]] = []
        self._buffered_count = 0

    def insert(self, batches: Sequence[tuple[SourcePriority, EventRecords]]) -> Iterator[PartitionDelta]:
        batches_by_key: dict[PartitionKey, dict[SourcePriority, EventRecords]] = defaultdict(dict)
        for priority, records in sorted(batches, key=lambda batch: batch[0]):
            for key, partition_records in self._split(records):
                batches_by_key[key][priority] = partition_records
        stored_keys = set(self._fetch("keys_by_day", days=sorted({key.day for key in batches_by_key})))
        for key in sorted(batches_by_key):
            yield self._merge(self._read(key) if key in stored_keys else _Partition(key), batches_by_key.pop(key))
        self._flush()

    def revert_loads(self, load_ids: Sequence[int]) -> Iterator[PartitionDelta]:
        """Delete the lineage of `load_ids`, and rebuild the affected partitions from the remaining lineage."""
        for key in sorted(set(self._fetch("delete_load_lineage", load_ids=load_ids))):
            partition = self._read(key)
            records = create_placeholders(partition.records.key_pair)
            deduplication.resolve_conflicts(self._type, records, self._read_lineage(partition))
            yield self._delete(partition, records, records.timestamp == MAX_TIMESTAMP)
        self._flush()

    def erase(self, keys: Sequence[PartitionKey], should_delete: RecordFilter) -> Iterator[PartitionDelta]:
        for key in keys:
            partition = self._read(key)
            yield self._delete(partition, partition.records, should_delete(partition.records))
        self._flush()

    def read_load_records(
        self, load_ids: Sequence[int], entity_keys: np.ndarray | None = None
    ) -> Iterator[tuple[int, EventRecords]]:
        """Yield (load_id, records as that load supplied them) per lineage record, optionally for `entity_keys` only."""
        buckets = get_scan_range(self._type, entity_keys=entity_keys)["buckets"]
        for key in self._fetch("keys_by_load", load_ids=list(load_ids), buckets=buckets):
            partition = self._read(key)
            for row in self._fetch("lineage", load_ids=list(load_ids), **key._asdict()):
                lineage = codec.decode_lineage(row.payload, row.record_count, partition.originals)
                rows = EventRecords(partition.records.key_pair[lineage.indices], lineage.timestamp, lineage.value)
                yield row.load_id, rows if entity_keys is None else rows[np.isin(rows.entity_key, entity_keys)]

    def _split(self, records: EventRecords) -> Iterator[tuple[PartitionKey, EventRecords]]:
        if not len(records):
            return
        day = records.timestamp // _DAY_US if self._type.is_partitioned_by_day else np.zeros(len(records), np.int64)
        bucket = records.entity_key >> BUCKET_BITS
        code = (day - day.min()) * (bucket.max() + 1) + bucket
        order = np.argsort(code.astype(np.min_scalar_type(code.max())), kind="stable")  # a radix sort, if narrow
        for rows in np.split(order, np.flatnonzero(mark_run_starts(code[order]))[1:]):
            yield PartitionKey(int(day[rows[0]]), int(bucket[rows[0]])), records[rows]

    def _merge(self, partition: _Partition, batches: dict[SourcePriority, EventRecords]) -> PartitionDelta:
        stored = partition.records
        lineages, new_pairs = deduplication.deduplicate_events(self._type, stored, list(batches.values()))
        new_lineage = dict(zip(batches, lineages, strict=True))
        records = concatenate_records([stored, create_placeholders(new_pairs)])
        # The stored lineage is replayed only if it can win a conflict.
        if any(deduplication.has_conflict(records, lineage) for lineage in lineages) and (
            any(deduplication.has_withdrawal_conflict(self._type, records, lineage) for lineage in lineages)
            or self._fetch_max_priority(partition) > min(new_lineage)
        ):
            records = create_placeholders(records.key_pair)
            deduplication.resolve_conflicts(self._type, records, self._read_lineage(partition, new_lineage))
        else:
            deduplication.resolve_conflicts(self._type, records, new_lineage.items())
        originals = concatenate_records([partition.originals, records[len(stored) :]])
        for priority, lineage in new_lineage.items():
            self._write_lineage(partition, priority, lineage, originals)
        is_changed = stored.mark_changes(records[: len(stored)])
        self._write_records(partition, records, originals, is_changed)
        inserted = records[np.append(is_changed, np.ones(len(new_pairs), bool))]
        return PartitionDelta(inserted, stored[is_changed], records)

    def _delete(self, partition: _Partition, records: EventRecords, delete_mask: np.ndarray) -> PartitionDelta:
        """Replace the partition by `records[~delete_mask]`, and renumber the indices of its lineage."""
        is_changed = delete_mask | partition.records.mark_changes(records)
        originals, remaining = partition.originals[~delete_mask], records[~delete_mask]
        if delete_mask.any():
            new_indices = np.cumsum(~delete_mask) - 1
            for priority, lineage in self._read_lineage(partition):
                if (keep_mask := ~delete_mask[lineage.indices]).any():
                    renumbered = LineageRecord(new_indices[lineage.indices], lineage.timestamp, lineage.value)
                    self._write_lineage(partition, priority, renumbered[keep_mask], originals)
            self._run("delete_lineage", **partition.key._asdict())
        self._write_records(partition, remaining, originals, is_changed)
        return PartitionDelta(records[is_changed & ~delete_mask], partition.records[is_changed], remaining)

    def _write_records(
        self, partition: _Partition, records: EventRecords, originals: EventRecords, is_changed: np.ndarray
    ) -> None:
        """Rewrite the partition from its first change on, and compact the small segments before that into the write."""
        if len(records) == len(partition.records) and not is_changed.any():
            return
        start_index = len(partition.records)
        first_change = int(is_changed.argmax()) if is_changed.any() else start_index
        for length in reversed(partition.segment_lengths):
            if start_index <= first_change and length > 2 * (len(records) - start_index):
                break
            start_index -= length
        if start_index < len(partition.records):
            self._run("delete_segments", start_index=start_index, **partition.key._asdict())
        if record_count := len(records) - start_index:
            columns = codec.encode_segment(self._type, records[start_index:], originals[start_index:])
            self._segment_rows.append((self._type.name, *partition.key, start_index, record_count, *columns))
            self._buffered_count += record_count
        if self._buffered_count > _RECORDS_PER_COPY:
            self._flush()

    def _write_lineage(
        self, partition: _Partition, priority: SourcePriority, lineage: LineageRecord, originals: EventRecords
    ) -> None:
        row = (priority.load_id, priority.batch_index, len(lineage.indices), codec.encode_lineage(lineage, originals))
        self._lineage_rows.append((self._type.name, *partition.key, *row))

    def _flush(self) -> None:
        copy_rows_in(self._transaction, "partitions.copy_segments", self._segment_rows)
        copy_rows_in(self._transaction, "partitions.copy_lineage", self._lineage_rows)
        self._segment_rows, self._lineage_rows, self._buffered_count = [], [], 0

    def _read(self, key: PartitionKey) -> _Partition:
        rows = fetch_raw_rows(self._transaction, "partitions.segments", event_type=self._type.name, **key._asdict())
        segments = [codec.decode_segment(self._type, *row[:3]) for row in rows]
        records = originals = concatenate_records(segments)
        if any(payloads := [row[3] for row in rows]):
            originals = concatenate_records(list(map(codec.decode_originals, segments, payloads, strict=True)))
        return _Partition(key, records, originals, list(map(len, segments)))

    def _read_lineage(
        self, partition: _Partition, new_lineage: dict[SourcePriority, LineageRecord] | None = None
    ) -> Iterator[tuple[SourcePriority, LineageRecord]]:
        """Yield the stored and the new lineage in ascending priority. It can span years, so it is decoded lazily."""
        rows, new_lineage = self._fetch("lineage", load_ids=None, **partition.key._asdict()), new_lineage or {}
        stored = {get_source_priority(self._type, *row[:3]): (row.payload, row.record_count) for row in rows}
        for priority in sorted(stored.keys() | new_lineage.keys()):
            yield priority, new_lineage.get(priority) or codec.decode_lineage(*stored[priority], partition.originals)

    def _fetch_max_priority(self, partition: _Partition) -> SourcePriority:
        return max(get_source_priority(self._type, *row) for row in self._fetch("sources", **partition.key._asdict()))

    def _fetch(self, query_name: str, **parameters: object) -> list[Any]:
        return self._transaction.fetch_all(f"partitions.{query_name}", event_type=self._type.name, **parameters)

    def _run(self, query_name: str, **parameters: object) -> None:
        self._transaction.run(f"partitions.{query_name}", event_type=self._type.name, **parameters)
