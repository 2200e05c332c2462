"""File deduplication: recognizes content that was loaded or unloaded before, and checks that a reload loses nothing."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from ntl_tasks.common.timestamps import MAX_TIMESTAMP, MIN_TIMESTAMP
from ntl_tasks.ingest.validation.file_validation import ValidatedFile
from ntl_tasks.store.db.engine import Transaction
from ntl_tasks.store.events import catalog, files
from ntl_tasks.store.events.conversion import convert_rows
from ntl_tasks.store.events.event_types import APPS, ARTICLES, INSTALLS, READS, TOTALS
from ntl_tasks.store.events.files import FileRecord, LoadRecord
from ntl_tasks.store.events.id_dictionary import find_existing_keys
from ntl_tasks.store.events.partitions import PartitionWriter
from ntl_tasks.store.events.records import NULL_KEY, EventRecords, concatenate_records
from ntl_tasks.store.events.sorting import get_sort_order, mark_run_starts

FileKey = tuple[str, str]  # source, path

_MAX_PREFIX_CANDIDATES = 100  # each costs a digest of every new file


class PreviousLoads(NamedTuple):
    """The loads whose content equals a file's content, or a prefix of it."""

    replaced_ids: tuple[int, ...] = ()  # reverted once the file is stored
    verified_ids: tuple[int, ...] = ()  # loaded with other settings, so the file must keep all of their events
    moved_from: tuple[str, ...] = ()  # paths that no longer exist


class LoadHistory:
    """A snapshot of the file records and load records. Threads may share it."""

    def __init__(
        self,
        transaction: Transaction,
        config_hashes: Mapping[str, str],  # the current one of each source
        file_records: Mapping[FileKey, FileRecord],
        present_keys: set[FileKey],  # the files that the sources match now
        *,
        reload: bool,
    ) -> None:
        self.file_records, self.present_keys, self.reload = file_records, present_keys, reload
        self._unloaded = files.fetch_unloaded_contents(transaction)
        self._by_path: dict[FileKey, list[LoadRecord]] = defaultdict(list)
        self._by_digest: dict[tuple[str, str], list[LoadRecord]] = defaultdict(list)
        self._with_other_settings: dict[str, list[LoadRecord]] = defaultdict(list)
        for load in files.fetch_load_records(transaction, config_hashes):
            self._by_path[load.source, load.path].append(load)
            if load.accepted_count:  # files without rows are equal by coincidence
                self._by_digest[load.source, load.digest].append(load)
                if load.config_hash != config_hashes[load.source]:
                    self._with_other_settings[load.source].append(load)

    def get_prefix_candidates(self, source: str, path: str) -> list[LoadRecord]:
        """Return the loads whose content may be a prefix of the file."""
        return [*self._by_path.get((source, path), ()), *self._with_other_settings[source][-_MAX_PREFIX_CANDIDATES:]]

    def is_unloaded(self, file: FileRecord) -> bool:
        """Return whether the content of `file` was unloaded. A copy that was loaded before that stays loaded."""
        loaded_digests = {load.digest for load in self._by_path.get((file.source, file.path), ())}
        return (file.source, file.digest) in self._unloaded and file.digest not in loaded_digests

    def is_loaded(self, file: FileRecord) -> bool:
        """Return whether the latest load of the path has the digest and the config hash of `file`."""
        key, version = (file.source, file.path), (file.digest, file.config_hash)
        stored = self.file_records.get(key)
        was_rejected = stored and stored.state == "refused" and stored.stat_fingerprint
        if stored and was_rejected and (stored.digest, stored.config_hash) == version:
            return False  # a reload has rejected what an earlier version of ntl accepted
        return any((load.digest, load.config_hash) == version for load in self._by_path.get(key, [])[-1:])

    def find_previous_loads(self, file: FileRecord, digests: Mapping[int, str]) -> PreviousLoads:
        """`digests` has the digest of each prefix of the file, by the sizes of `get_prefix_candidates`."""
        candidates = self.get_prefix_candidates(file.source, file.path)
        matches = {load for load in candidates if digests.get(load.size) == load.digest}
        matches.update(self._by_digest.get((file.source, file.digest), ()))
        replaced_ids, verified_ids, moved_from = [], [], []
        for load in matches:
            key = load.source, load.path
            is_latest = self._by_path[key][-1] == load
            is_moved = is_latest and key not in self.present_keys
            has_other_settings = load.config_hash != file.config_hash
            if load.path == file.path or is_moved or has_other_settings or (self.reload and not is_latest):
                replaced_ids.append(load.load_id)
            if has_other_settings and not self.reload:
                verified_ids.append(load.load_id)
            if is_moved:
                moved_from.append(load.path)
        return PreviousLoads(tuple(replaced_ids), tuple(verified_ids), tuple(moved_from))


def count_lost_events(transaction: Transaction, validated: ValidatedFile, load_ids: Sequence[int]) -> int:
    """Count the events of `load_ids` that `validated` lacks, or has with another timestamp or value. Read-only.

    The value of an article is its `published_at`. An event that only gains a value is not lost.
    """
    get_keys = partial(find_existing_keys, transaction)
    new_records = defaultdict(list)
    for event_type, rows in validated.iter_batches():
        if event_type == ARTICLES:
            updated_at = rows["updated_at"].fill_null(MIN_TIMESTAMP).to_numpy()
            published_at = rows["published_at"].fill_null(NULL_KEY).to_numpy()
            batch = EventRecords(get_keys("article", rows["article_id"]) << 32, updated_at, published_at)
        else:
            batch = convert_rows(event_type, rows, get_keys)
        new_records[event_type].append(batch)

    lost_count = 0
    for event_type in (APPS, ARTICLES, INSTALLS, TOTALS, READS):
        loads = PartitionWriter(transaction, event_type).read_load_records(load_ids)
        old = concatenate_records([batch for _, batch in loads])
        if event_type == ARTICLES:
            published_at = catalog.read_published_times(transaction, old)
            old = replace(old, value=np.where(published_at == MAX_TIMESTAMP, NULL_KEY, published_at))
        new, has_value = concatenate_records(new_records.pop(event_type, [])), old.value != NULL_KEY
        lost_count += _count_absent(old[has_value], new)
        lost_count += _count_absent(old[~has_value], replace(new, value=np.full(len(new), NULL_KEY)))
    return lost_count


def _count_absent(old: EventRecords, new: EventRecords) -> int:
    """Return the number of distinct records of `old` that `new` lacks."""
    if not len(old):
        return 0
    merged = concatenate_records([new, old])
    order = get_sort_order(merged.key_pair, merged.timestamp, merged.value, np.arange(len(merged)))
    merged = merged[order]
    is_first = mark_run_starts(merged.key_pair, merged.timestamp, merged.value)
    return int(np.count_nonzero(order[is_first] >= len(new)))
