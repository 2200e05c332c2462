"""Writing validated rows to the event store, reverting loads, and updating the tables derived from the events."""

import sys
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cache, partial
from itertools import accumulate, count, pairwise

import numpy as np
import pyarrow as pa

from ntl_tasks.common.timestamps import MAX_TIMESTAMP
from ntl_tasks.store.db.engine import Transaction
from ntl_tasks.store.events import catalog, statistics
from ntl_tasks.store.events.conversion import convert_rows
from ntl_tasks.store.events.deduplication import SourcePriority, get_source_priority
from ntl_tasks.store.events.event_types import APPS, ARTICLES, EVENT_TYPES, INSTALLS, READS, STATUSES, EventType
from ntl_tasks.store.events.id_dictionary import IdCache, IdDictionary
from ntl_tasks.store.events.partitions import PartitionDelta, PartitionKey, PartitionWriter, RecordFilter, scan_segments
from ntl_tasks.store.events.records import EMPTY_RECORDS, NULL_KEY, EventRecords, concatenate_records

# Rows are buffered, so that a run of small files rewrites each partition and hashes the id cache only once.
_BUFFER_ROWS = 3_000_000
_BUFFER_ARTICLE_BYTES = 32 << 20


class EventWriter:
    """Requires `lock_event_store`, and a call of `flush` before the transaction ends."""

    def __init__(self, transaction: Transaction, id_cache: IdCache | None = None) -> None:
        self._transaction = transaction
        self._id_cache = {} if id_cache is None else id_cache
        self._get_dictionary = cache(partial(IdDictionary, transaction, self._id_cache))
        self._batch_indices = count()
        self._event_type = READS
        self._batches: dict[SourcePriority, pa.Table] = {}
        self._withdrawals: dict[EventType, list[tuple[SourcePriority, EventRecords]]] = defaultdict(list)
        self._first_new_key = 0  # of the articles or apps that only the buffered rows refer to

    def add_rows(self, event_type: EventType, path: str, load_id: int, batch: pa.RecordBatch) -> int:
        """Buffer `batch`, whose genres must be dictionary-encoded. Return the count of erased users' rows."""
        if event_type != self._event_type:
            self.flush()
        if not self._batches and event_type in (APPS, ARTICLES):
            self._first_new_key = self._get_dictionary("app" if event_type == APPS else "article").key_count
        self._event_type, rows = event_type, pa.table(batch)
        if event_type == ARTICLES:
            self._get_keys("category", rows["category_path"])  # only so that limits.categories can count them
            rows = catalog.build_revision_rows(rows, self._get_keys("article", rows["article_id"]))
        elif event_type != APPS:
            rows = self._get_dictionary("user").drop_erased_users(rows)
        if len(rows):
            self._batches[get_source_priority(event_type, path, load_id, next(self._batch_indices))] = rows
        if self._is_buffer_full():
            self.flush()
        return len(batch) - len(rows)

    def add_statuses(self, path: str, load_id: int, batch: pa.RecordBatch) -> None:
        """Buffer rows of `article_id`, `updated_at` and `withdrawn_at`, which is null for a published article."""
        self.add_withdrawals(STATUSES, path, load_id, convert_rows(STATUSES, pa.table(batch), self._get_keys))

    def add_withdrawals(self, event_type: EventType, path: str, load_id: int, records: EventRecords) -> None:
        """Buffer STATUSES or OMISSIONS beside the article rows, without forcing a flush."""
        priority = get_source_priority(event_type, path, load_id, next(self._batch_indices))
        self._withdrawals[event_type].append((priority, records))

    def flush(self) -> None:
        if self._batches:
            priorities, offsets = list(self._batches), accumulate(map(len, self._batches.values()), initial=0)
            slices = [slice(*bounds) for bounds in pairwise(offsets)]
            event_type, rows, self._batches = self._event_type, pa.concat_tables(self._batches.values()), {}
            if event_type == ARTICLES:
                records = catalog.to_article_records(rows)
            else:
                records, rows = convert_rows(event_type, rows, self._get_keys), None
            batches = [(priority, records[part]) for priority, part in zip(priorities, slices, strict=True)]
            deltas = PartitionWriter(self._transaction, event_type).insert(batches)
            self._apply_deltas(event_type, deltas, rows, self._first_new_key)
        while self._withdrawals:
            event_type, batches = self._withdrawals.popitem()
            self._apply_deltas(event_type, PartitionWriter(self._transaction, event_type).insert(batches))

    def analyze(self) -> None:
        self._transaction.run("partitions.analyze")

    def revert_loads(self, load_ids: Sequence[int]) -> int:
        """Remove what only `load_ids` supplied. Return the number of records that were deleted or changed."""
        self.flush()
        deleted_count = 0
        for event_type in EVENT_TYPES:
            deltas = PartitionWriter(self._transaction, event_type).revert_loads(load_ids)
            record_count = self._apply_deltas(event_type, deltas)
            deleted_count += 0 if event_type == STATUSES else record_count  # a status is part of an article's row
        return deleted_count

    def erase(self, event_type: EventType, keys: Sequence[PartitionKey], should_delete: RecordFilter) -> None:
        """Delete the matching records of the partitions `keys`, whichever load supplied them."""
        self._apply_deltas(event_type, PartitionWriter(self._transaction, event_type).erase(keys, should_delete))

    def _get_keys(self, kind: str, ids: pa.ChunkedArray) -> np.ndarray:
        return self._get_dictionary(kind).get_or_create_keys(ids)

    def _is_buffer_full(self) -> bool:
        """A flush hashes the id cache, so a buffer that grows with the cache keeps a load's time linear in its rows."""
        if self._event_type == ARTICLES:
            return sum(rows.nbytes for rows in self._batches.values()) >= _BUFFER_ARTICLE_BYTES
        return sum(map(len, self._batches.values())) >= max(_BUFFER_ROWS, sum(map(len, self._id_cache.values())))

    def _apply_deltas(
        self,
        event_type: EventType,
        deltas: Iterable[PartitionDelta],
        article_rows: pa.Table | None = None,
        first_new_key: int = sys.maxsize,
    ) -> int:
        """Exhaust `deltas`, and update the derived tables and the data version. Return the number of deletions."""
        parts = [(one.inserted, one.deleted, one.after if event_type == ARTICLES else EMPTY_RECORDS) for one in deltas]
        delta = PartitionDelta(*(concatenate_records([part[index] for part in parts]) for index in range(3)))
        del parts
        inserted, deleted = delta.inserted, delta.deleted
        if event_type.is_catalog:
            since = catalog.apply_revisions(self._transaction, event_type, delta, article_rows, first_new_key)
        elif event_type == APPS:
            app_keys = np.concatenate([inserted.entity_key, deleted.entity_key])
            since = _find_first_install_time(self._transaction, app_keys[app_keys < first_new_key])
        else:
            since = min(records.timestamp.min(initial=MAX_TIMESTAMP) for records in (inserted, deleted))
            statistics.update_event_counts(self._transaction, event_type, inserted.timestamp, deleted.timestamp)
            if event_type == READS:
                statistics.update_first_reads(self._transaction, delta)
        if since != MAX_TIMESTAMP:
            self._transaction.run("versions.record_change", since=int(since))
        return len(deleted)


def _find_first_install_time(transaction: Transaction, app_keys: np.ndarray) -> int:
    """Return the time of the earliest install that takes its genre from the catalog row of one of `app_keys`."""

    def find_minimum(installs: EventRecords) -> int:
        is_affected = (installs.value == NULL_KEY) & np.isin(installs.item_key, app_keys)
        return installs.timestamp[is_affected].min(initial=MAX_TIMESTAMP)

    return min(scan_segments(transaction, INSTALLS, find_minimum) if len(app_keys) else [], default=MAX_TIMESTAMP)
