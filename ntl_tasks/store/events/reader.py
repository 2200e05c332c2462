"""Reading the event store into arrays."""

import math
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa

from ntl_tasks.common.arrays import to_string_array
from ntl_tasks.common.timestamps import MAX_TIMESTAMP, MIN_TIMESTAMP
from ntl_tasks.data.events import Catalog, Events, Installs, Reads
from ntl_tasks.store.db.copy import copy_rows_out, decode_integers, fetch_raw_rows, format_array_literal, split_texts
from ntl_tasks.store.db.engine import Transaction
from ntl_tasks.store.events.catalog import REVISION_COLUMNS
from ntl_tasks.store.events.event_types import APPS, INSTALLS, RATING_SCALE, READS, TOTALS, EventType
from ntl_tasks.store.events.id_dictionary import (
    fetch_external_ids,
    fetch_key_count,
    iter_key_blocks,
)
from ntl_tasks.store.events.partitions import get_scan_range, read_all_records
from ntl_tasks.store.events.records import NULL_KEY, EventRecords, concatenate_records
from ntl_tasks.store.events.sorting import get_sort_order, mark_run_starts
from ntl_tasks.store.events.statistics import fetch_first_read_times

_ARTICLES_PER_QUERY = 1 << 15
_CATALOG_BYTES_PER_QUERY = 64 << 20  # a query returns one row, which PostgreSQL limits to 1 GB
_BLOCK_ROWS = 1 << 16  # fits the CPU cache

type Columns = list[np.ndarray]


def read_events(transaction: Transaction, since: int, until: int, text_since: int) -> Events:
    """Return the reads of [since, until), the installs before `until`, and the articles read or published in the span.

    Only articles published from `text_since` on have their text. `transaction` must be a snapshot.
    """
    # With two connections, one decodes while the server gathers rows for the other.
    with transaction.open_shared_snapshot() as second_transaction, ThreadPoolExecutor(1) as executor:
        installs_future = executor.submit(_read_installs, second_transaction, until)
        reads = _read_reads(transaction, since, until)
        [(published_keys,)] = fetch_raw_rows(transaction, "catalog.published_keys", since=since, until=until)
        article_keys = _compact_keys(transaction, "article", reads.article, decode_integers(published_keys, 4))
        catalog_future = executor.submit(_read_catalog, second_transaction, article_keys, text_since)
        article_ids = fetch_external_ids(transaction, "article", article_keys)
        installs = installs_future.result()
        user_keys = _compact_keys(transaction, "user", reads.user, installs.user)
        user_ids = fetch_external_ids(transaction, "user", user_keys)
        genres = fetch_external_ids(transaction, "genre", _compact_keys(transaction, "genre", installs.genre))
        return Events(user_ids, article_ids, genres, reads, installs, catalog_future.result(), since)


def read_genre_profile(transaction: Transaction, user_id: str, as_of: int) -> list[tuple[str, int]]:
    """Return one user's (genre, app count) pairs as of `as_of`, largest count first."""
    user_keys = np.array(transaction.fetch_all("id_dictionary.user_key", user_id=user_id), np.int64).ravel()
    installs = _read_installs(transaction, as_of, user_keys)
    is_own = np.isin(installs.user, user_keys)
    counts = np.bincount(installs.genre[is_own], None if installs.count is None else installs.count[is_own])
    genres = fetch_external_ids(transaction, "genre", np.flatnonzero(counts)).to_pylist()
    return sorted(zip(genres, map(int, counts[counts != 0]), strict=True), key=lambda pair: (-pair[1], pair[0]))


def _read_columns(transaction: Transaction, event_type: EventType, since: int, until: int, **filters: Any) -> Columns:
    """Return entity keys, item keys, timestamps and values, decoded without copies. Values are empty if all null."""
    scan_range = get_scan_range(event_type, since, until, **filters)
    capacity = transaction.fetch_value("partitions.record_count", **scan_range)
    entity, item, timestamp = np.empty(capacity, np.int32), np.empty(capacity, np.int32), np.empty(capacity, np.int64)
    value, end = np.empty(0, f"i{event_type.value_bytes}"), 0

    def append_segment(key_pairs: memoryview, timestamps: memoryview | None, values: memoryview | None) -> None:
        nonlocal end, value
        keys = np.frombuffer(key_pairs, ">i4")
        rows = slice(end, end + len(keys) // 2)
        entity[rows], item[rows] = keys[::2], keys[1::2]
        timestamp[rows] = np.frombuffer(timestamps, ">i8") if timestamps else MIN_TIMESTAMP
        if values and not len(value):
            value = np.empty(capacity, value.dtype)
            value[:end] = NULL_KEY
        value[rows] = np.frombuffer(values, f">i{event_type.value_bytes}") if values else NULL_KEY
        end = rows.stop
        if timestamp[rows].min() < since or timestamp[rows].max() >= until:
            selected = np.flatnonzero((timestamp[rows] >= since) & (timestamp[rows] < until))
            end = rows.start + len(selected)
            for column in filter(len, (entity, item, timestamp, value)):
                column[rows.start : end] = column[rows][selected]

    copy_rows_out(transaction, "partitions.scan", append_segment, **scan_range)
    return [column[:end] for column in (entity, item, timestamp, value)]


def _read_reads(transaction: Transaction, since: int, until: int) -> Reads:
    user, article, read_at, rating = _read_columns(transaction, READS, since, until)
    if (rating == NULL_KEY).all():
        return Reads(user, article, read_at)
    return Reads(user, article, read_at, np.where(rating == NULL_KEY, np.nan, rating / RATING_SCALE).astype(np.float32))


def _read_installs(transaction: Transaction, until: int, user_keys: np.ndarray | None = None) -> Installs:
    """Return the changes that sum to the genre profiles: of all users, or of at least `user_keys`."""
    user, app, installed_at, genre = _read_columns(transaction, INSTALLS, MIN_TIMESTAMP, until, entity_keys=user_keys)
    genre = genre if len(genre) else np.full(len(app), NULL_KEY, np.int32)
    parts = [_compute_total_deltas(_sort_records(read_all_records(transaction, TOTALS, user_keys)), until)]
    if (needs_catalog := genre == NULL_KEY).any():
        app_rows = _sort_records(read_all_records(transaction, APPS))
        first_rows = app_rows[mark_run_starts(app_rows.key_pair)]
        first_genre = np.full(fetch_key_count(transaction, "app"), NULL_KEY, np.int32)
        first_genre[first_rows.entity_key] = first_rows.value
        parts.append(_compute_genre_deltas(app_rows, until, user, np.where(needs_catalog, app, NULL_KEY), installed_at))
        genre = np.where(needs_catalog, first_genre[app], genre)
        if not (has_genre := genre != NULL_KEY).all():
            user, genre, installed_at = user[has_genre], genre[has_genre], installed_at[has_genre]
    if not len(deltas := concatenate_records(parts)):
        return Installs(user, genre, installed_at)
    return Installs(
        user=np.concatenate([user, deltas.entity_key], dtype=np.int32),
        genre=np.concatenate([genre, deltas.item_key], dtype=np.int32),
        timestamp=np.concatenate([installed_at, deltas.timestamp]),
        count=np.concatenate([np.ones(len(installed_at), np.int32), deltas.value], dtype=np.int32),
    )


def _compute_total_deltas(totals: EventRecords, until: int) -> EventRecords:
    """Return each (user, genre) total as its difference from the previous one."""
    totals = totals[totals.timestamp < until]
    deltas = np.where(mark_run_starts(totals.key_pair), totals.value, np.diff(totals.value, prepend=0))
    return replace(totals, value=deltas)[deltas != 0]


def _compute_genre_deltas(
    app_rows: EventRecords, until: int, user: np.ndarray, app: np.ndarray, installed_at: np.ndarray
) -> EventRecords:
    """For each change of an app's genre in `app_rows` and each of its installs, return -1 and +1 as of the change."""
    is_change = ~mark_run_starts(app_rows.key_pair) & mark_run_starts(app_rows.value) & (app_rows.timestamp < until)
    change_rows, changed_apps = np.flatnonzero(is_change), app_rows.entity_key[is_change]
    installs = np.flatnonzero(np.isin(app, changed_apps))
    change, end = (np.searchsorted(changed_apps, app[installs], side) for side in ("left", "right"))
    parts = []
    while len(installs):  # iteration n handles the nth change of each app
        rows, user_bits = change_rows[change], user[installs].astype(np.int64) << 32
        timestamp = np.maximum(installed_at[installs], app_rows.timestamp[rows])
        for genre, delta in ((app_rows.value[rows - 1], -1), (app_rows.value[rows], 1)):
            parts.append(EventRecords(user_bits | genre, timestamp, np.full(len(rows), delta)))
        has_next = change + 1 < end
        installs, change, end = installs[has_next], change[has_next] + 1, end[has_next]
    return concatenate_records(parts)


def _sort_records(records: EventRecords) -> EventRecords:
    return records[get_sort_order(records.key_pair, records.timestamp)]


def _compact_keys(transaction: Transaction, kind: str, *columns: np.ndarray) -> np.ndarray:
    """Return the sorted distinct keys of `columns`, and overwrite each key with its index among them."""
    blocks = [keys[start : start + _BLOCK_ROWS] for keys in columns for start in range(0, len(keys), _BLOCK_ROWS)]
    is_used = np.zeros(fetch_key_count(transaction, kind), bool)
    for block in blocks:
        is_used[block.astype(np.intp)] = True
    keys = np.flatnonzero(is_used)
    if len(keys) and keys[-1] >= len(keys):
        index_by_key = np.cumsum(is_used, dtype=np.int32) - 1
        for block in blocks:
            block[:] = index_by_key.take(block)
    return keys


def _read_catalog(transaction: Transaction, article_keys: np.ndarray, text_since: int) -> Catalog:
    first_read_at = fetch_first_read_times(transaction, article_keys)
    first_read_at[first_read_at == MAX_TIMESTAMP] = MIN_TIMESTAMP
    index_by_key = np.full(article_keys.max(initial=0) + 1, NULL_KEY, np.int32)
    index_by_key[article_keys] = np.arange(len(article_keys))

    def decode_row(keys: memoryview | None, *fields: memoryview | None) -> pa.Table:
        article = index_by_key[decode_integers(keys, 4)]
        columns = [article, *(decode_integers(field, 8) for field in fields[:3]), *map(split_texts, fields[3:])]
        return pa.table(columns, REVISION_COLUMNS).filter(article != NULL_KEY)

    tables = [decode_row(*[None] * len(REVISION_COLUMNS))]
    for block, key_range in iter_key_blocks(article_keys, _ARTICLES_PER_QUERY):
        recent_keys = format_array_literal(block[first_read_at[np.searchsorted(article_keys, block)] >= text_since])
        part_count = math.ceil(transaction.fetch_value("catalog.max_bytes", **key_range) / _CATALOG_BYTES_PER_QUERY)
        parameters = {"text_since": text_since, "recent_keys": recent_keys, "part_count": part_count, **key_range}
        for part in range(part_count):
            [row] = fetch_raw_rows(transaction, "catalog.spans", part=part, **parameters)
            tables.append(decode_row(*row))
    table = pa.concat_tables(tables)
    article, updated_at, published_at, withdrawn_at = (column.to_numpy() for column in table.columns[:4])
    category, subcategory, title, text = map(to_string_array, table.columns[4:])
    is_inferred = published_at == MAX_TIMESTAMP
    published_at = np.where(is_inferred, first_read_at[article], published_at)
    return Catalog(article, updated_at, category, subcategory, title, text, published_at, is_inferred, withdrawn_at)
