"""The `load` task: load the new and changed source files into PostgreSQL."""

import logging
from dataclasses import dataclass
from itertools import accumulate

from ntl_tasks.config import ProjectFile
from ntl_tasks.errors import NtlError
from ntl_tasks.ingest.discovery import CredentialsLookup, SourceFile, find_files
from ntl_tasks.ingest.load_history import LoadHistory
from ntl_tasks.ingest.loader import LoadedFile, build_source_schemas, compute_config_hash, is_unchanged, load_files
from ntl_tasks.pipeline.context import PipelineContext
from ntl_tasks.store.db.buffered_copy import buffer_copies
from ntl_tasks.store.db.engine import Transaction
from ntl_tasks.store.events import files
from ntl_tasks.store.events.id_dictionary import IdCache
from ntl_tasks.store.events.statistics import update_crawlers
from ntl_tasks.store.events.versions import lock_event_store
from ntl_tasks.store.monitoring.activity import RejectedFile, fetch_rejected_files

log = logging.getLogger(__name__)

# A backlog is committed in batches, so that an interrupted load keeps most of its work.
_BYTES_PER_TRANSACTION = 2 << 30
_FILES_PER_TRANSACTION = 5000


@dataclass(frozen=True)
class LoadReport:
    is_empty: bool  # no source matches a file, or ever has
    loaded: list[LoadedFile]
    rejected_files: list[RejectedFile]  # including those of earlier loads that are not fixed yet


def load_sources(
    context: PipelineContext, connections: CredentialsLookup | None = None, *, reload: bool = False
) -> LoadReport:
    """A rejected file raises no exception. `connections` looks up the `connection` of a source.

    With `reload`, each file that is not unloaded is read again and replaces its previous load, even if rows are lost.
    """
    settings = context.settings
    source_files = find_all_files(context.file, connections)
    config_hashes = {name: compute_config_hash(schema) for name, schema in build_source_schemas(settings).items()}
    present_keys = {(file.source, file.path) for file in source_files}
    pending, loaded = source_files, []
    id_cache: IdCache = {}
    while True:
        with context.database.transaction() as transaction:
            lock_event_store(transaction)
            records = files.fetch_file_records(transaction)
            if not reload:
                pending = [
                    file
                    for file in pending
                    if not is_unchanged(file, config_hashes[file.source], records.get((file.source, file.path)))
                ]
            offsets = accumulate((file.size for file in pending[:_FILES_PER_TRANSACTION]), initial=0)
            count = sum(offset < _BYTES_PER_TRANSACTION for offset in offsets)
            if batch := pending[: min(count, _FILES_PER_TRANSACTION)]:
                history = LoadHistory(transaction, config_hashes, records, present_keys, reload=reload)
                with buffer_copies(transaction) as buffered:
                    loaded += load_files(buffered, settings, batch, history, id_cache)
            _detect_crawlers(transaction, context)
            if not (pending := pending[len(batch) :]):
                for key in records.keys() - present_keys:
                    if records[key].state == "refused":  # the file was deleted
                        files.delete_file_record(transaction, records[key])
                rejected_files = fetch_rejected_files(transaction)
                break

    for row in rejected_files:
        log.error("%s: %s is rejected: %s", row.source, row.file, row.problem)
    accepted_count, rejected_count = sum(file.accepted for file in loaded), sum(file.rejected for file in loaded)
    row_counts = f"{accepted_count:,} rows accepted, {rejected_count:,} rejected"
    reference = " (see ntl.rejected_rows)" if rejected_count else ""
    log.info(f"Loaded {len(loaded):,} of {len(source_files):,} files: {row_counts}{reference}")
    return LoadReport(not source_files and not records, loaded, rejected_files)


def find_all_files(file: ProjectFile, connections: CredentialsLookup | None = None) -> list[SourceFile]:
    sources = file.settings.sources.get_configured()
    if not sources:
        raise NtlError(f"{file.path} names no logs. Add [sources.reads] and [sources.articles], each with a `path`.")
    source_files = []
    for name, source in sources.items():
        if not (matches := find_files(file, name, source, connections)):
            log.warning("%s: no file matches %s", name, file.resolve_location(source.path))
        source_files += matches
    return source_files


def _detect_crawlers(transaction: Transaction, context: PipelineContext) -> None:
    limit = context.settings.history.crawler_reads_per_day
    if read_counts := update_crawlers(transaction, context.settings.timezone, limit):
        log.warning(
            f"Users with over {limit:,} reads in a day are left out of training as crawlers. "
            f"User-days found: {len(read_counts):,}, with up to {max(read_counts):,} reads. See ntl.crawlers."
        )
