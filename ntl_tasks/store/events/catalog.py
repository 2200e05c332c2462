"""Keeping ntl_data.article_revisions, revision_spans and withdrawn consistent with the catalog's events."""

from hashlib import blake2b
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ntl_tasks.common.timestamps import MAX_TIMESTAMP, MIN_TIMESTAMP
from ntl_tasks.store.db.copy import SEPARATOR, copy_columns_in, decode_integers, fetch_raw_rows, format_array_literal
from ntl_tasks.store.db.engine import Transaction
from ntl_tasks.store.events.event_types import ARTICLES, NOT_WITHDRAWN, OMISSIONS, STATUSES, EventType
from ntl_tasks.store.events.partitions import PartitionDelta, read_all_records
from ntl_tasks.store.events.records import EventRecords, concatenate_records
from ntl_tasks.store.events.sorting import get_sort_order, mark_run_starts
from ntl_tasks.store.events.statistics import fetch_first_read_times

_CONTENT_COLUMNS = ("published_at", "withdrawn_at", "category", "subcategory", "title", "text")
REVISION_COLUMNS = ("article_key", "updated_at", *_CONTENT_COLUMNS)
_EMPTY_ROWS = pa.schema(dict.fromkeys((*REVISION_COLUMNS, "digest"), pa.int64())).empty_table()


class _StoredRevisions(NamedTuple):
    """Columns of ntl_data.article_revisions."""

    article_key: np.ndarray
    digest: np.ndarray
    updated_at: np.ndarray
    published_at: np.ndarray  # MAX_TIMESTAMP for none
    is_active: np.ndarray


class _Spans(NamedTuple):
    """Runs of consecutive updates with equal content, which a withdrawal ends. Sorted by article and `starts_at`."""

    article_key: np.ndarray
    starts_at: np.ndarray
    last_updated_at: np.ndarray
    digest: np.ndarray
    withdrawn_at: np.ndarray  # MAX_TIMESTAMP for none


def build_revision_rows(rows: pa.Table, article_keys: np.ndarray) -> pa.Table:
    """Return REVISION_COLUMNS and `digest`, a hash that is below NULL_KEY if the row has a `withdrawn_at`.

    `updated_at` is hashed as MIN_TIMESTAMP, so that unchanged content is stored once whatever its `updated_at`.
    """
    content = [rows[name] for name in _CONTENT_COLUMNS]
    key, *strings = (column.cast(pa.string()).fill_null("") for column in (pa.array(article_keys), *content))
    joined = pc.binary_join_element_wise(key, str(MIN_TIMESTAMP), *strings, SEPARATOR).cast(pa.binary()).to_pylist()
    hashes = np.frombuffer(b"".join([blake2b(row, digest_size=8).digest() for row in joined]), "<u8")
    digests = (hashes >> 1).astype(np.int64)
    digests = np.where(rows["withdrawn_at"].is_valid().to_numpy(), -2 - (digests >> 1), digests)
    columns = [article_keys, rows["updated_at"].fill_null(MIN_TIMESTAMP), *content, digests]
    return pa.table(columns, _EMPTY_ROWS.column_names)


def to_article_records(rows: pa.Table) -> EventRecords:
    return EventRecords(rows["article_key"].to_numpy() << 32, rows["updated_at"].to_numpy(), rows["digest"].to_numpy())


def apply_revisions(
    transaction: Transaction, event_type: EventType, delta: PartitionDelta, rows: pa.Table | None, first_new_key: int
) -> int:
    """Store the incoming `rows` and apply `delta`. Return the earliest timestamp affected, or MAX_TIMESTAMP."""
    changed, rows = concatenate_records([delta.inserted, delta.deleted]), rows or _EMPTY_ROWS
    keys = np.unique(changed.entity_key)
    referenced_keys = np.union1d(keys, rows["article_key"].to_numpy())
    stored = _read_revisions(transaction, referenced_keys[referenced_keys < first_new_key])
    new_rows = _select_new_rows(rows, stored.digest)
    revisions = delta.after if event_type == ARTICLES else read_all_records(transaction, ARTICLES, keys)
    revisions = revisions[np.isin(revisions.entity_key, keys)]
    spans = _build_spans(revisions, *(read_all_records(transaction, other, keys) for other in (STATUSES, OMISSIONS)))

    _write_revisions(transaction, spans, keys, stored, new_rows)
    if not len(changed):
        return MAX_TIMESTAMP
    old_keys = keys[keys < first_new_key]
    since = _write_spans(transaction, spans, old_keys)
    withdrawn_keys = new_rows["article_key"].filter(new_rows["withdrawn_at"].is_valid()).to_numpy()
    stale_keys = np.concatenate([withdrawn_keys, old_keys, spans.article_key[spans.withdrawn_at != MAX_TIMESTAMP]])
    transaction.run("catalog.refresh_withdrawn", keys=format_array_literal(np.unique(stale_keys)))
    if event_type != ARTICLES:
        return since

    # A later revision applies from its own time; the first, from when the article was published or first read.
    is_first = changed.timestamp <= _get_first_revision_times(revisions, changed.entity_key)
    digests = np.append(new_rows["digest"].to_numpy(), stored.digest)
    published_at = np.append(new_rows["published_at"].fill_null(MAX_TIMESTAMP).to_numpy(), stored.published_at)
    return min(
        since,
        changed.timestamp[~is_first].min(initial=MAX_TIMESTAMP),
        fetch_first_read_times(transaction, changed.entity_key[is_first]).min(initial=MAX_TIMESTAMP),
        published_at[_find_digests(digests, changed.value[is_first]) >= 0].min(initial=MAX_TIMESTAMP),
    )


def read_published_times(transaction: Transaction, revisions: EventRecords) -> np.ndarray:
    """Return the `published_at` of each stored ARTICLES record, or MAX_TIMESTAMP for none."""
    stored = _read_revisions(transaction, np.unique(revisions.entity_key))
    return np.append(stored.published_at, MAX_TIMESTAMP)[_find_digests(revisions.value, stored.digest)]


def _build_spans(rows: EventRecords, statuses: EventRecords, omissions: EventRecords) -> _Spans:
    """Merge consecutive `rows` of equal digest. The three arguments are the records of the same articles.

    A status withdraws the latest row at or before its own time, and an omission withdraws the article's latest row.
    """
    rows = rows[get_sort_order(rows.key_pair, rows.timestamp)]
    omissions = EventRecords(omissions.key_pair, np.full(len(omissions), MAX_TIMESTAMP), omissions.value)
    withdrawals = concatenate_records([statuses, omissions])
    withdrawn_at = _assign_withdrawals(rows, withdrawals[withdrawals.value != NOT_WITHDRAWN])
    is_start = mark_run_starts(rows.key_pair, rows.value)
    is_start[1:] |= withdrawn_at[:-1] != MAX_TIMESTAMP
    first, is_end = rows[is_start], np.roll(is_start, -1)
    return _Spans(first.entity_key, first.timestamp, rows.timestamp[is_end], first.value, withdrawn_at[is_end])


def _assign_withdrawals(rows: EventRecords, withdrawals: EventRecords) -> np.ndarray:
    """Return, for each of the sorted `rows`, the earliest withdrawal time before the next row, or MAX_TIMESTAMP."""
    withdrawn_at = np.full(len(rows), MAX_TIMESTAMP)
    if len(rows) and len(withdrawals):
        merged = concatenate_records([rows, withdrawals])
        order = get_sort_order(merged.key_pair, merged.timestamp, np.arange(len(merged)))
        previous_row = np.maximum.accumulate(np.where(order < len(rows), order, -1))
        applies = (order >= len(rows)) & (previous_row >= 0) & (rows.key_pair[previous_row] == merged.key_pair[order])
        np.minimum.at(withdrawn_at, previous_row[applies], merged.value[order[applies]])
    return withdrawn_at


def _read_revisions(transaction: Transaction, keys: np.ndarray) -> _StoredRevisions:
    [(*columns, is_active)] = fetch_raw_rows(transaction, "catalog.revisions", keys=format_array_literal(keys))
    key, digest, updated_at, published_at = (decode_integers(column, 8) for column in columns)
    return _StoredRevisions(key, digest, updated_at, published_at, decode_integers(is_active, 1).astype(bool))


def _write_revisions(
    transaction: Transaction, spans: _Spans, keys: np.ndarray, stored: _StoredRevisions, new_rows: pa.Table
) -> None:
    """Insert `new_rows`, and update the `stored` rows of the articles `keys` whose latest span has changed."""

    def get_state(digests: np.ndarray, default_updated_at: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        index = _find_digests(digests, spans.digest[::-1])
        return index >= 0, np.where(index >= 0, np.append(spans.starts_at[::-1], 0)[index], default_updated_at)

    is_active, updated_at = get_state(new_rows["digest"].to_numpy(), new_rows["updated_at"].to_numpy())
    new_columns = [new_rows["article_key"].cast(pa.int32()), updated_at, *new_rows.columns[2:], is_active]
    copy_columns_in(transaction, "catalog.copy_revisions", new_columns)

    is_active, updated_at = get_state(stored.digest, stored.updated_at)
    is_stale = np.isin(stored.article_key, keys) & ((is_active != stored.is_active) | (updated_at != stored.updated_at))
    if is_stale.any():
        columns = stored._replace(updated_at=updated_at, is_active=is_active)._asdict()
        transaction.run("catalog.update_revisions", **_format_columns(columns, is_stale))


def _write_spans(transaction: Transaction, spans: _Spans, old_keys: np.ndarray) -> int:
    """Store the spans that article_revisions does not imply. Return the earliest withdrawal time that changed."""
    first_index = _find_digests(spans.digest, spans.digest)
    is_repeated = np.bincount(first_index, minlength=len(first_index))[first_index] > 1
    is_stored = is_repeated | (spans.last_updated_at != spans.starts_at) | (spans.withdrawn_at != MAX_TIMESTAMP)
    columns = _format_columns(spans._asdict(), is_stored)
    return transaction.fetch_value("catalog.write_spans", old_keys=format_array_literal(old_keys), **columns)


def _format_columns(columns: dict[str, np.ndarray], row_mask: np.ndarray) -> dict[str, str]:
    return {name: format_array_literal(column[row_mask]) for name, column in columns.items()}


def _select_new_rows(rows: pa.Table, stored_digests: np.ndarray) -> pa.Table:
    """Return the distinct `rows` that are not stored yet, sorted by article key."""
    digests = rows["digest"].to_numpy()
    order = get_sort_order(rows["article_key"].to_numpy(), digests)
    order = order[mark_run_starts(digests[order])]
    return rows.take(order[_find_digests(digests[order], stored_digests) < 0])


def _get_first_revision_times(revisions: EventRecords, keys: np.ndarray) -> np.ndarray:
    first_times = np.full(max(keys.max(), revisions.entity_key.max(initial=0)) + 1, MAX_TIMESTAMP)
    np.minimum.at(first_times, revisions.entity_key, revisions.timestamp)
    return first_times[keys]


def _find_digests(digests: np.ndarray, value_set: np.ndarray) -> np.ndarray:
    """Return the first index of each digest in `value_set`, or -1. NumPy is several times slower on sparse values."""
    return pc.index_in(pa.array(digests), pa.array(value_set)).fill_null(-1).to_numpy()
