"""Event deduplication, and conflict resolution between duplicates that differ in timestamp or value."""

import re
from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from ntl_tasks.common.timestamps import MAX_TIMESTAMP
from ntl_tasks.store.events.event_types import ARTICLES, NOT_WITHDRAWN, OMISSIONS, STATUSES, EventType
from ntl_tasks.store.events.records import BUCKET_SIZE, NULL_KEY, EventRecords, LineageRecord, concatenate_records
from ntl_tasks.store.events.sorting import get_sort_order, mark_run_starts

_DIGITS = re.compile(r"[0-9]+")


class SourcePriority(NamedTuple):
    """The origin of a batch of records. Between duplicates with equal timestamps, the greater priority wins."""

    path_key: str
    load_id: int
    batch_index: int


def get_source_priority(event_type: EventType, path: str, load_id: int, batch_index: int) -> SourcePriority:
    """Omissions ignore `path`, so that any later load can list a dropped article again."""
    return SourcePriority("" if event_type == OMISSIONS else _get_natural_sort_key(path), load_id, batch_index)


def deduplicate_events(
    event_type: EventType, stored: EventRecords, batches: Sequence[EventRecords]
) -> tuple[list[LineageRecord], np.ndarray]:
    """Match `batches` with each other and with `stored`, the records of one partition, by (entity, item, timestamp).

    Return the lineage of each batch, and the key pairs of the new events, whose indices follow those of `stored`.
    """
    incoming = concatenate_records(batches)
    has_incoming = np.zeros(BUCKET_SIZE, bool)
    has_incoming[incoming.entity_key & BUCKET_SIZE - 1] = True
    stored_indices = np.flatnonzero(has_incoming[stored.entity_key & BUCKET_SIZE - 1])

    records = concatenate_records([stored[stored_indices], incoming])
    item_key = records.item_key
    compact_pair = (records.entity_key & BUCKET_SIZE - 1) * (item_key.max() + 1) + item_key  # sorts faster
    keys = (compact_pair,) if event_type.is_unique_per_pair else (compact_pair, records.timestamp)
    order = get_sort_order(*keys)
    is_first = mark_run_starts(*(key[order] for key in keys))
    group = np.empty(len(records), np.int64)
    group[order] = np.cumsum(is_first) - 1

    index_by_group = np.full(np.count_nonzero(is_first), NULL_KEY)
    index_by_group[group[: len(stored_indices)]] = stored_indices
    is_new = index_by_group == NULL_KEY
    index_by_group[is_new] = len(stored) + np.arange(np.count_nonzero(is_new))
    indices = np.split(index_by_group[group[len(stored_indices) :]], np.cumsum(list(map(len, batches)))[:-1])
    return list(map(_build_lineage, indices, batches, strict=True)), records.key_pair[order[is_first][is_new]]


def create_placeholders(key_pair: np.ndarray) -> EventRecords:
    """Return records without a value at MAX_TIMESTAMP, which any lineage record overwrites."""
    return EventRecords(key_pair, np.full(len(key_pair), MAX_TIMESTAMP), np.full(len(key_pair), NULL_KEY))


def resolve_conflicts(
    event_type: EventType, records: EventRecords, lineages: Iterable[tuple[SourcePriority, LineageRecord]]
) -> None:
    """Apply `lineages`, given in ascending priority, to `records` in place.

    Only the paths of one series, which differ in digits alone, are assumed to sort by time. So a withdrawal loses to a
    greater priority of its own series, and wins over the rows of other series.
    """
    withdrawals_by_series: dict[str, LineageRecord] = {}
    for priority, lineage in lineages:
        _apply_lineage(records, lineage)
        if (is_withdrawal := _mark_withdrawals(event_type, lineage.value)).any() or withdrawals_by_series:
            series = _DIGITS.sub("0", priority.path_key)
            parts = [lineage[is_withdrawal]]
            if previous := withdrawals_by_series.pop(series, None):
                parts.append(previous[~np.isin(previous.indices, lineage.indices)])
            columns = zip(*((part.indices, part.timestamp, part.value) for part in parts), strict=True)
            withdrawals_by_series[series] = LineageRecord(*map(np.concatenate, columns))
    for withdrawals in withdrawals_by_series.values():
        _apply_lineage(records, withdrawals)


def has_conflict(records: EventRecords, lineage: LineageRecord) -> bool:
    """Return whether `lineage` has another value at an equal timestamp, so that its priority decides."""
    is_tied = lineage.timestamp == records.timestamp[lineage.indices]
    return bool((is_tied & (lineage.value != NULL_KEY) & (lineage.value != records.value[lineage.indices])).any())


def has_withdrawal_conflict(event_type: EventType, records: EventRecords, lineage: LineageRecord) -> bool:
    """Return whether `lineage` lists an article that is withdrawn in `records`."""
    is_withdrawn = _mark_withdrawals(event_type, records.value[lineage.indices])
    return bool((is_withdrawn & ~_mark_withdrawals(event_type, lineage.value)).any())


def _build_lineage(indices: np.ndarray, batch: EventRecords) -> LineageRecord:
    """Of the duplicates within `batch`, keep the row that `_apply_lineage` would."""
    order = get_sort_order(indices, batch.timestamp, batch.value == NULL_KEY, -np.arange(len(batch)))
    return LineageRecord(indices, batch.timestamp, batch.value)[order[mark_run_starts(indices[order])]]


def _apply_lineage(records: EventRecords, lineage: LineageRecord) -> None:
    """Overwrite `records` where `lineage` has an earlier timestamp, or an equal timestamp and a value."""
    current = records.timestamp[lineage.indices]
    updates = lineage[(lineage.timestamp < current) | ((lineage.timestamp == current) & (lineage.value != NULL_KEY))]
    records.timestamp[updates.indices], records.value[updates.indices] = updates.timestamp, updates.value


def _mark_withdrawals(event_type: EventType, values: np.ndarray) -> np.ndarray:
    """Mark the article rows that have a `withdrawn_at`, and the statuses that mean unpublished."""
    if event_type == STATUSES:
        return (values != NOT_WITHDRAWN) & (values != NULL_KEY)
    return values < NULL_KEY if event_type == ARTICLES else np.zeros(len(values), bool)


@lru_cache(maxsize=1 << 16)
def _get_natural_sort_key(path: str) -> str:
    """Return a key that compares digit runs by value, so that `export-9` sorts before `export-10`."""

    def add_length_prefix(match: re.Match[str]) -> str:
        digits = match[0].lstrip("0")
        return f"{len(digits):04}{digits}"

    return f"{_DIGITS.sub(add_length_prefix, path)}\0{path}"
