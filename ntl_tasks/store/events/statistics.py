"""Aggregates that are updated with the events: counts per 15 minutes, first read times and crawlers."""

from zoneinfo import ZoneInfo

import numpy as np

from ntl_tasks.common.timestamps import HOUR_US, MAX_TIMESTAMP, MIN_TIMESTAMP, get_day_end, get_day_start, to_date
from ntl_tasks.data.bot_filter import find_crawler_days
from ntl_tasks.store.db.copy import copy_rows_in, decode_integers, fetch_raw_rows, format_array_literal
from ntl_tasks.store.db.engine import Transaction
from ntl_tasks.store.events.event_types import READS, EventType
from ntl_tasks.store.events.id_dictionary import fetch_key_count
from ntl_tasks.store.events.partitions import PartitionDelta, scan_segments
from ntl_tasks.store.events.records import BUCKET_BITS, BUCKET_SIZE, EventRecords
from ntl_tasks.store.events.sorting import mark_run_starts

_BIN_US = HOUR_US // 4  # a day of any time zone is a whole number of bins


def update_event_counts(
    transaction: Transaction, event_type: EventType, inserted_at: np.ndarray, deleted_at: np.ndarray
) -> None:
    for sign, timestamps in ((1, np.sort(inserted_at)), (-1, np.sort(deleted_at))):
        if len(timestamps := timestamps[timestamps.searchsorted(MIN_TIMESTAMP, "right") :]):
            bin_ends = np.flatnonzero(np.roll(mark_run_starts(timestamps // _BIN_US), -1))
            transaction.run(
                "event_statistics.add_counts",
                event_type=event_type.name,
                starts_at=format_array_literal(timestamps[bin_ends] // _BIN_US * _BIN_US),
                counts=format_array_literal(sign * np.diff(bin_ends, prepend=-1)),
                newest_at=format_array_literal(np.where(sign > 0, timestamps[bin_ends], MIN_TIMESTAMP)),
            )
    if len(deleted_at):
        transaction.run("event_statistics.delete_empty_counts")


def fetch_first_read_times(transaction: Transaction, article_keys: np.ndarray) -> np.ndarray:
    """Return the time of each article's first read, or MAX_TIMESTAMP."""
    times, flat_indices, _ = _fetch_first_read_buckets(transaction, article_keys)
    return times.ravel()[flat_indices]


def update_first_reads(transaction: Transaction, delta: PartitionDelta) -> None:
    article_keys = np.concatenate([delta.inserted.item_key, delta.deleted.item_key])
    old_times, flat_indices, buckets = _fetch_first_read_buckets(transaction, article_keys)
    inserted_indices, deleted_indices = np.split(flat_indices, [len(delta.inserted)])
    times: np.ndarray = old_times.flatten()
    np.minimum.at(times, inserted_indices, delta.inserted.timestamp)
    if (was_first := times[deleted_indices] == delta.deleted.timestamp).any():
        times[deleted_indices[was_first]] = _scan_first_read_times(transaction)[delta.deleted.item_key[was_first]]
    times = times.reshape(old_times.shape)
    changed_rows = np.flatnonzero((times != old_times).any(axis=1))
    transaction.run("event_statistics.delete_first_reads", buckets=buckets[changed_rows].tolist())
    rows = ((int(buckets[row]), times[row].astype(">i8").tobytes()) for row in changed_rows)
    copy_rows_in(transaction, "event_statistics.copy_first_reads", rows)


def update_crawlers(transaction: Transaction, zone: ZoneInfo, reads_per_day: int) -> list[int]:
    """Recompute ntl.crawlers for the changed days, or for all if the settings changed. Return the new read counts."""
    rule = f"{reads_per_day} {zone.key}"
    stale_bins = transaction.fetch_all("event_statistics.stale_crawler_bins", rule=rule)
    if not (days := sorted({to_date(row.starts_at, zone) for row in stale_bins})):
        return []
    transaction.run("event_statistics.reset_crawlers", rule=rule, days=days)
    bounds = {"starts": [get_day_start(day, zone) for day in days], "ends": [get_day_end(day, zone) for day in days]}
    read_counts = []
    for day, *span in transaction.fetch_all("event_statistics.days_over", days=days, limit=reads_per_day, **bounds):
        keys, counts = find_crawler_days(_read_user_keys(transaction, *span), reads_per_day)
        transaction.run("event_statistics.insert_crawlers", day=day, user_keys=keys.tolist(), counts=counts.tolist())
        read_counts += counts.tolist()
    return read_counts


def _fetch_first_read_buckets(transaction: Transaction, keys: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return times of shape (bucket_count, BUCKET_SIZE), each article key's flat index into them, and the buckets."""
    is_needed = np.bincount(keys >> BUCKET_BITS) > 0
    buckets, row_by_bucket = np.flatnonzero(is_needed), np.cumsum(is_needed) - 1
    times = np.full((len(buckets), BUCKET_SIZE), MAX_TIMESTAMP)
    for bucket, payload in fetch_raw_rows(transaction, "event_statistics.first_reads", buckets=buckets.tolist()):
        times[row_by_bucket[int.from_bytes(bucket)]] = decode_integers(payload, 8)
    return times, row_by_bucket[keys >> BUCKET_BITS] << BUCKET_BITS | keys & BUCKET_SIZE - 1, buckets


def _scan_first_read_times(transaction: Transaction) -> np.ndarray:
    times = np.full(fetch_key_count(transaction, "article"), MAX_TIMESTAMP)
    scan_segments(transaction, READS, lambda reads: np.minimum.at(times, reads.item_key, reads.timestamp))
    return times


def _read_user_keys(transaction: Transaction, since: int, until: int) -> np.ndarray:
    """Return the user key of each read in [since, until)."""

    def select_keys(reads: EventRecords) -> np.ndarray:
        return reads.entity_key[reads.mark_time_range(since, until)]

    parts = scan_segments(transaction, READS, select_keys, since=since, until=until)
    return np.concatenate([np.empty(0, np.int64), *parts])
