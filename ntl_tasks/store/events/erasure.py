"""Permanent deletion from the event store: of users on request, and of old rows by retention."""

from collections.abc import Iterable
from itertools import batched

import numpy as np

from ntl_tasks.common.timestamps import to_datetime
from ntl_tasks.store.db.engine import Transaction
from ntl_tasks.store.events.event_types import INSTALLS, READS, TOTALS
from ntl_tasks.store.events.id_dictionary import create_user_hasher
from ntl_tasks.store.events.partitions import PartitionWriter, get_scan_range
from ntl_tasks.store.events.records import concatenate_records
from ntl_tasks.store.events.statistics import update_event_counts
from ntl_tasks.store.events.versions import lock_event_store, start_epoch
from ntl_tasks.store.events.writer import EventWriter

_PARTITIONS_PER_BATCH = 200


def erase_user_events(transaction: Transaction, user_ids: Iterable[str]) -> int:
    """Erase the users, and make later loads drop their rows. Return how many of `user_ids` were stored."""
    lock_event_store(transaction)
    user_ids = [user_id.strip() for user_id in user_ids]  # as the load does
    new_count = transaction.run("erasure.insert_hashes", hashes=list(map(create_user_hasher(transaction), user_ids)))
    keys = np.array([row.key for row in transaction.fetch_all("erasure.delete_users", user_ids=user_ids)], np.int64)
    for event_type in (READS, INSTALLS, TOTALS):
        rows = transaction.fetch_all("partitions.keys_in_range", **get_scan_range(event_type, entity_keys=keys))
        EventWriter(transaction).erase(event_type, rows, lambda records: np.isin(records.entity_key, keys))
    if new_count:
        start_epoch(transaction)
    return len(keys)


def delete_reads_before(transaction: Transaction, cutoff: int) -> int:
    """Return the number deleted. First read times and the data version do not change: see `record_expiry`."""
    lock_event_store(transaction)
    partition_keys = transaction.fetch_all("partitions.keys_in_range", **get_scan_range(READS, until=cutoff))
    deleted_count = 0
    for keys in batched(partition_keys, _PARTITIONS_PER_BATCH, strict=False):
        deltas = PartitionWriter(transaction, READS).erase(keys, lambda reads: reads.timestamp < cutoff)
        deleted_at = concatenate_records([delta.deleted for delta in deltas]).timestamp
        update_event_counts(transaction, READS, deleted_at[:0], deleted_at)
        deleted_count += len(deleted_at)
    return deleted_count


def prune_rejected_rows(transaction: Transaction, cutoff: int) -> int:
    """Delete the rows that were rejected before `cutoff`, and return their number."""
    return transaction.run("erasure.prune_rejected_rows", cutoff=to_datetime(cutoff))
