"""Loads new and changed files into the event store in one transaction, while threads validate the next files.

File validation is in `validation/`, file deduplication in `load_history`, and event deduplication in `store/events`.
"""

import hashlib
import logging
import os
import tempfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import cache, partial
from heapq import nlargest
from itertools import accumulate
from threading import Event
from typing import IO, NamedTuple

from ntl_tasks.config import Settings
from ntl_tasks.errors import report_full_disk
from ntl_tasks.ingest.discovery import SourceFile
from ntl_tasks.ingest.file_copy import copy_file
from ntl_tasks.ingest.load_history import LoadHistory, PreviousLoads, count_lost_events
from ntl_tasks.ingest.omissions import CatalogVersion, record_omissions
from ntl_tasks.ingest.readers.format_detection import DecompressionLimit
from ntl_tasks.ingest.source_schema import FileRejectedError, SourceSchema
from ntl_tasks.ingest.validation.file_validation import (
    ValidatedFile,
    check_label_counts,
    describe_rejection,
    validate_file,
)
from ntl_tasks.store.db.engine import Transaction
from ntl_tasks.store.events import files
from ntl_tasks.store.events.event_types import OMISSIONS
from ntl_tasks.store.events.files import FileRecord
from ntl_tasks.store.events.id_dictionary import IdCache, fetch_all_ids
from ntl_tasks.store.events.partitions import read_all_records
from ntl_tasks.store.events.records import EMPTY_RECORDS
from ntl_tasks.store.events.writer import EventWriter
from ntl_tasks.store.monitoring.activity import fetch_newest_read_time

log = logging.getLogger(__name__)

_THREAD_COUNT = 2
# Storing the catalog is mostly PostgreSQL's work, during which the threads stage many files in temporary storage.
_PREFETCH_FILES, _PREFETCH_BYTES = 32, 256 << 20
_IN_MEMORY_BYTES = 1 << 20
_KEEP_PREVIOUS_LOAD_HINT = "To keep its previous load, restore the settings or move the file out of `path`."


@dataclass(frozen=True)
class LoadedFile:
    file: str
    source: str
    accepted: int
    filtered: int  # by `where`, or as rows of erased users
    rejected: int


class _ValidationResult(NamedTuple):
    record: FileRecord
    validated: ValidatedFile | None = None  # None if there are no rows to store
    size: int = 0
    ends_with_newline: bool = False
    previous_loads: PreviousLoads = PreviousLoads()


def build_source_schemas(settings: Settings) -> dict[str, SourceSchema]:
    sources = settings.sources.get_configured()
    return {name: SourceSchema(name, source, settings.timezone, settings.limits) for name, source in sources.items()}


def compute_config_hash(schema: SourceSchema) -> str:
    """Hash the settings that determine a file's rows. It is stored: renaming or reordering a field reloads files."""
    source = schema.source.model_dump_json(exclude={"path", "connection"}, exclude_defaults=True)
    limits = schema.limits.model_dump_json(exclude_defaults=True)
    return hashlib.sha256(f"{source}{limits}{schema.zone.key}".encode()).hexdigest()[:16]


def is_unchanged(file: SourceFile, config_hash: str, record: FileRecord | None) -> bool:
    fingerprint = file.stat_fingerprint
    return bool(record and fingerprint and (record.stat_fingerprint, record.config_hash) == (fingerprint, config_hash))


def load_files(
    transaction: Transaction, settings: Settings, batch: list[SourceFile], history: LoadHistory, id_cache: IdCache
) -> list[LoadedFile]:
    """Validate and store `batch`, and record each file, also a rejected one. Requires the event store's lock."""
    labels = {"genres": fetch_all_ids(transaction, "genre"), "categories": fetch_all_ids(transaction, "category")}
    get_newest_read_time = cache(partial(fetch_newest_read_time, transaction))
    writer = EventWriter(transaction, id_cache)
    loaded: list[LoadedFile] = []
    replaced_ids: list[int] = []
    catalog_versions: dict[int, CatalogVersion] = {}
    for result in _validate_files(batch, build_source_schemas(settings), history):
        try:
            _check_lost_events(transaction, result)
            _register_labels(result, labels, settings)
        except FileRejectedError as error:
            result = _reject_file(result.record, str(error))
        files.record_file(transaction, record := result.record)
        if not (validated := result.validated):
            continue
        for path in result.previous_loads.moved_from:
            files.move_file(transaction, record.source, path, record.path)
        replaced_ids += result.previous_loads.replaced_ids
        load_id = files.insert_load_record(transaction, record, result.size, result.ends_with_newline)
        loaded.append(_store_file(transaction, writer, record, load_id, validated))
        if record.source == "articles":
            catalog = validated.catalog
            export_us = catalog.get_export_time(get_newest_read_time())
            for rows in catalog.build_statuses(export_us):
                writer.add_statuses(record.path, load_id, rows)
            catalog_versions[load_id] = CatalogVersion(export_us, catalog.rejected_ids, validated.malformed_count)
        lacks_genres = record.source == "installs" and validated.accepted_count and not validated.labels["genres"]
        if lacks_genres and not settings.sources.apps:
            log.warning("%s has no genres, so it counts only once [sources.apps] gives them.", record.path)
    writer.flush()
    known_omissions = read_all_records(transaction, OMISSIONS) if catalog_versions else EMPTY_RECORDS
    if replaced_ids:  # last, so that events that are in both loads are never rewritten
        writer.revert_loads(replaced_ids)
        files.delete_load_records(transaction, replaced_ids)
    if catalog_versions:
        present_paths = {path for source, path in history.present_keys if source == "articles"}
        record_omissions(transaction, writer, catalog_versions, present_paths, known_omissions)
    if loaded:
        writer.analyze()
    return loaded


def _check_lost_events(transaction: Transaction, result: _ValidationResult) -> None:
    """Reject the file if its rows lack an event that the same content supplied under other settings."""
    load_ids = result.previous_loads.verified_ids
    if result.validated and load_ids and (lost_count := count_lost_events(transaction, result.validated, load_ids)):
        raise FileRejectedError(
            f"its content was loaded with other settings, and the current [sources.{result.record.source}], `timezone` "
            f"and [limits] would remove or change {lost_count:,} of its loaded rows. Run `ntl load --reload` to "
            f"apply the current settings. {_KEEP_PREVIOUS_LOAD_HINT}"
        )


def _register_labels(result: _ValidationResult, labels: dict[str, set[str]], settings: Settings) -> None:
    """Add the file's genres and categories to `labels`, or reject the file if they would exceed the limits."""
    file_labels = result.validated.labels if result.validated else {}
    extended = {name: labels[name] | values for name, values in file_labels.items() if values - labels[name]}
    check_label_counts(extended, settings.limits)
    labels |= extended


def _reject_file(record: FileRecord, problem: str) -> _ValidationResult:
    return _ValidationResult(replace(record, state="refused", problem=problem))


def _store_file(
    transaction: Transaction, writer: EventWriter, record: FileRecord, load_id: int, validated: ValidatedFile
) -> LoadedFile:
    erased_count = sum(writer.add_rows(kind, record.path, load_id, rows) for kind, rows in validated.iter_batches())
    validated.close()
    counts = validated.accepted_count - erased_count, validated.filtered_count + erased_count, validated.rejected_count
    files.update_load_counts(transaction, load_id, *counts)
    files.replace_rejected_rows(transaction, record, validated.get_rejected_rows() if counts[2] else None)
    summary = "{:,} accepted, {:,} filtered out, {:,} rejected".format(*counts)
    details = f"; most often, {validated.describe_most_common_error()}" if validated.rejected_count else ""
    log.info("%s: %s: %s%s", record.source, record.path, summary, details)
    return LoadedFile(record.path, record.source, *counts)


def _validate_files(
    batch: list[SourceFile], schemas: dict[str, SourceSchema], history: LoadHistory
) -> Iterator[_ValidationResult]:
    """Yield the results in the order of `batch`, prefetching as many files as always fit in _PREFETCH_BYTES."""
    cumulative_sizes = accumulate(nlargest(_PREFETCH_FILES, (file.size for file in batch)))
    buffer_size = max(sum(size <= _PREFETCH_BYTES for size in cumulative_sizes), 2 * _THREAD_COUNT)
    directory = tempfile.gettempdir()  # in a thread, its FileNotFoundError would be mistaken for a deleted file
    advice = "Free space there, or set TMPDIR to a larger directory, and load again."
    pool, cancelled = ThreadPoolExecutor(_THREAD_COUNT), Event()
    try:
        with report_full_disk(directory, advice):
            validate = partial(_copy_and_validate, history=history, cancelled=cancelled)
            results = pool.map(validate, batch, [schemas[file.source] for file in batch], buffersize=buffer_size)
            yield from filter(None, results)
    finally:
        cancelled.set()
        pool.shutdown(cancel_futures=True)


def _copy_and_validate(
    file: SourceFile, schema: SourceSchema, history: LoadHistory, cancelled: Event
) -> _ValidationResult | None:
    """Returns None if the file was deleted after it was listed, or is unloaded and unreadable."""
    stored = history.file_records.get((file.source, file.path))
    unloaded = stored if stored and stored.state == "unloaded" else None
    record = FileRecord(file.source, file.path, file.stat_fingerprint, "", compute_config_hash(schema), "loaded")
    try:
        DecompressionLimit(file.size, schema.limits).add_bytes(file.size)
    except FileRejectedError as error:
        is_skipped = unloaded and unloaded.stat_fingerprint == file.stat_fingerprint
        return None if is_skipped else _reject_file(record, str(error))
    prefix_sizes = [load.size for load in history.get_prefix_candidates(file.source, file.path)]
    with tempfile.SpooledTemporaryFile(_IN_MEMORY_BYTES) as copy:
        try:
            digests = copy_file(file, copy, prefix_sizes)
        except FileNotFoundError:
            return None
        except FileRejectedError as error:
            # The empty fingerprint makes each load retry it, and the last digest lets `ntl unload` find its load.
            record = replace(record, stat_fingerprint="", digest=stored.digest if stored else "")
            return None if unloaded else _reject_file(record, str(error))
        record = replace(record, digest=digests[max(digests)])
        if history.is_unloaded(record):
            return _ValidationResult(replace(record, state="unloaded"))
        if history.is_loaded(record) and not history.reload:  # only touched, or the settings were restored
            return _ValidationResult(record)
        return _validate_content(record, copy, schema, history.find_previous_loads(record, digests), cancelled)


def _validate_content(
    record: FileRecord, content: IO[bytes], schema: SourceSchema, previous_loads: PreviousLoads, cancelled: Event
) -> _ValidationResult:
    size = content.seek(0, os.SEEK_END)
    content.seek(max(size - 2, 0))
    ends_with_newline = content.read().rstrip(b"\0").endswith((b"\n", b"\r"))  # UTF-16 pads it with a zero byte
    content.seek(0)
    try:
        validated = validate_file(content, size, schema, cancelled)
        validated.check_error_rate()
        return _ValidationResult(record, validated, size, ends_with_newline, previous_loads)
    except FileRejectedError as error:
        problem = describe_rejection(error, record.path, schema)
        return _reject_file(record, f"{problem} {_KEEP_PREVIOUS_LOAD_HINT}" if previous_loads.verified_ids else problem)
