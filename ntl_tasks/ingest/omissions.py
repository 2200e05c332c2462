"""Withdraws the articles that an overwritten catalog file has dropped, and restores those that are listed again."""

import logging
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from datetime import UTC, datetime
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from ntl_tasks.common.timestamps import MAX_TIMESTAMP, MIN_TIMESTAMP, to_timestamp
from ntl_tasks.store.db.engine import Transaction
from ntl_tasks.store.events import catalog, files
from ntl_tasks.store.events.event_types import ARTICLES, NOT_WITHDRAWN, OMISSIONS, STATUSES, EventType
from ntl_tasks.store.events.files import LoadRecord
from ntl_tasks.store.events.id_dictionary import find_existing_keys
from ntl_tasks.store.events.partitions import PartitionWriter
from ntl_tasks.store.events.records import EventRecords, concatenate_records
from ntl_tasks.store.events.sorting import get_sort_order, mark_run_starts
from ntl_tasks.store.events.statistics import fetch_first_read_times
from ntl_tasks.store.events.writer import EventWriter

log = logging.getLogger(__name__)

_COMPARED_VERSIONS = 3  # more than one, so that a truncated version in between hides no drop
_NEWEST_DROPPED_LIMITS = (3, 10)  # bounds on the tenth of a catalog that may be dropped from its newest end


class CatalogVersion(NamedTuple):
    """A load of the articles source that this transaction has stored."""

    export_us: int
    rejected_ids: list[pa.Array]
    malformed_count: int  # rejected rows whose id is unknown


def record_omissions(
    transaction: Transaction,
    writer: EventWriter,
    versions: Mapping[int, CatalogVersion],
    present_paths: Collection[str],
    known_omissions: EventRecords,
) -> None:
    """Write the omission events of each load in `versions`, which is keyed by load id. Its rows must be flushed.

    `known_omissions` has every article that a file has dropped, even if it is listed again. It is read before any load
    is replaced, so that a repeated drop keeps its withdrawal time.
    """
    loads_by_path = defaultdict(list)
    for load in files.fetch_load_records(transaction, ["articles"]):
        loads_by_path[load.path].append(load)
    current_ids = [loads[-1].load_id for path, loads in loads_by_path.items() if path in present_paths]
    relisted = PartitionWriter(transaction, ARTICLES).read_load_records(list(versions), known_omissions.entity_key)
    for load_id, rows in relisted:
        writer.add_withdrawals(OMISSIONS, "", load_id, _build_records(rows, np.full(len(rows), NOT_WITHDRAWN)))

    withdrawals = known_omissions[known_omissions.value != NOT_WITHDRAWN]
    for *previous, latest in loads_by_path.values():
        if not (previous and (version := versions.get(latest.load_id))):
            continue
        dropped = _find_dropped_rows(transaction, previous[-_COMPARED_VERSIONS:], latest, version)
        listed_elsewhere = _read_latest_rows(transaction, ARTICLES, current_ids, dropped.entity_key)
        dropped = dropped[~np.isin(dropped.entity_key, listed_elsewhere.entity_key)]
        withdrawn_at = np.minimum(np.maximum(dropped.timestamp, version.export_us), to_timestamp(datetime.now(UTC)))
        repeated = withdrawals[np.isin(withdrawals.entity_key, dropped.entity_key)]
        withdrawn_at[np.searchsorted(dropped.entity_key, repeated.entity_key)] = repeated.value
        writer.add_withdrawals(OMISSIONS, "", latest.load_id, _build_records(dropped, withdrawn_at))
        if new_count := len(dropped) - len(repeated):
            log.info("articles: %s: %s withdrawn, as it no longer lists them", latest.path, f"{new_count:,}")
    writer.flush()


def _find_dropped_rows(
    transaction: Transaction, previous: Sequence[LoadRecord], latest: LoadRecord, version: CatalogVersion
) -> EventRecords:
    """Return the last row of each article that `latest` has dropped from one of the `previous` loads."""
    is_truncated = not latest.ends_with_newline and any(load.ends_with_newline for load in previous)
    new = _read_latest_rows(transaction, ARTICLES, [latest.load_id])
    statuses = _read_latest_rows(transaction, STATUSES, [latest.load_id])
    rejected_ids = pa.chunked_array(version.rejected_ids, pa.string()).combine_chunks()
    rejected_keys = find_existing_keys(transaction, "article", rejected_ids)
    dropped = []
    for load in previous:
        old = _read_latest_rows(transaction, ARTICLES, [load.load_id])
        is_absent = ~np.isin(old.entity_key, new.entity_key)
        is_unpublished = is_absent & np.isin(old.entity_key, statuses.entity_key)
        dropped.append(old[is_unpublished])
        is_missing = is_absent & ~is_unpublished & ~np.isin(old.entity_key, rejected_keys)
        if not is_missing.any():
            continue
        new_published_at, old_published_at = (_read_publication_times(transaction, rows) for rows in (new, old))
        is_dropped = is_missing & _find_expected(old, old_published_at, new, new_published_at)
        is_newest = old_published_at >= new_published_at.max(initial=MIN_TIMESTAMP)
        malformed_count = min(version.malformed_count, latest.rejected_count - load.rejected_count)
        is_incomplete = (is_truncated and is_dropped.sum() > 1) or is_dropped.sum() <= malformed_count
        is_uncertain = is_dropped & (is_incomplete | _find_truncated(is_dropped, is_newest, len(new)))
        dropped.append(old[is_dropped & ~is_uncertain])
        if is_uncertain.any() and load == previous[-1]:
            message = "articles: %s looks incomplete, so %s articles that it no longer lists are not withdrawn."
            log.warning(message, latest.path, f"{is_uncertain.sum():,}")
    return _select_latest(dropped)


def _find_expected(
    old: EventRecords, old_published_at: np.ndarray, new: EventRecords, new_published_at: np.ndarray
) -> np.ndarray:
    """Mark the rows of `old` that `new` should still list, even as an export of only the newest or changed articles."""
    _, old_index, new_index = np.intersect1d(old.entity_key, new.entity_key, assume_unique=True, return_indices=True)
    before, after = old[old_index], new[new_index]
    if not len(after):
        return np.zeros(len(old), bool)

    # An export of the newest N articles can cut between equal times, but only when it adds an article.
    added_count, window_start = len(new) - len(after), new_published_at[new_index].min()
    is_in_window = old_published_at > window_start if added_count else old_published_at >= window_start
    # It can also be ordered by id, which the keys follow. One dropped article that has a date is no evidence of that.
    is_first_loaded = old.entity_key < after.entity_key.min()
    if len(old) - len(after) == is_first_loaded.sum() <= added_count:
        is_in_window &= ~is_first_loaded | ((is_first_loaded.sum() == 1) & (old_published_at != MAX_TIMESTAMP))

    is_same_content = before.value == after.value
    is_touched = is_same_content & (after.timestamp > before.timestamp)
    is_unchanged = (before.timestamp == after.timestamp) & (is_same_content | (after.timestamp != MIN_TIMESTAMP))
    # An export of the rows changed since some time has a newer change, and articles from before that time.
    may_be_change_feed = new.timestamp.max() > old.timestamp.max() and old_published_at.min() < old.timestamp.min()
    if 2 * is_touched.sum() >= len(old) or (2 * is_unchanged.sum() > len(old) and not may_be_change_feed):
        return is_in_window
    return is_in_window & (old.timestamp >= after.timestamp[is_unchanged].min(initial=MAX_TIMESTAMP))


def _find_truncated(is_dropped: np.ndarray, is_newest: np.ndarray, row_count: int) -> np.ndarray:
    """Mark the drops that a file truncated at a line end explains: most of the articles, or a run of the newest."""
    if 2 * row_count <= len(is_dropped) and is_dropped.sum() > 1:
        return is_dropped
    return is_newest & ((is_dropped & is_newest).sum() > np.clip(len(is_dropped) // 10, *_NEWEST_DROPPED_LIMITS))


def _read_publication_times(transaction: Transaction, rows: EventRecords) -> np.ndarray:
    """Return each row's `published_at`, else its article's first read, else MAX_TIMESTAMP."""
    published_at = catalog.read_published_times(transaction, rows)
    return np.where(published_at == MAX_TIMESTAMP, fetch_first_read_times(transaction, rows.entity_key), published_at)


def _read_latest_rows(
    transaction: Transaction, event_type: EventType, load_ids: Sequence[int], article_keys: np.ndarray | None = None
) -> EventRecords:
    loads = PartitionWriter(transaction, event_type).read_load_records(load_ids, article_keys)
    return _select_latest([rows for _, rows in loads])


def _select_latest(batches: list[EventRecords]) -> EventRecords:
    """Return the latest record of each article, sorted by article key."""
    rows = concatenate_records(batches)
    rows = rows[get_sort_order(rows.key_pair, rows.timestamp, np.arange(len(rows)))]
    return rows[np.roll(mark_run_starts(rows.key_pair), -1)]


def _build_records(articles: EventRecords, withdrawn_at: np.ndarray) -> EventRecords:
    return EventRecords(articles.entity_key << 32, np.full(len(articles), MIN_TIMESTAMP), withdrawn_at)
