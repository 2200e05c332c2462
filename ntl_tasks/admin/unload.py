"""Reverting the loads of bad files."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from ntl_tasks.errors import NtlError
from ntl_tasks.ingest.discovery import format_local_path
from ntl_tasks.pipeline.context import PipelineContext
from ntl_tasks.store.events import files
from ntl_tasks.store.events.statistics import update_crawlers
from ntl_tasks.store.events.versions import lock_event_store, start_epoch
from ntl_tasks.store.events.writer import EventWriter

log = logging.getLogger(__name__)


def unload_files(context: PipelineContext, names: Sequence[str], *, earlier: bool = False) -> int:
    """Revert the load of each file's current content, or with `earlier` the loads of its overwritten contents.

    Return the number of stored rows that were deleted or changed: those that no other load supplied.
    """
    with context.database.transaction() as transaction:
        lock_event_store(transaction)
        records = files.fetch_file_records(transaction)
        paths = {_resolve_loaded_path(context, name, {path for _, path in records}) for name in names}
        loads = files.fetch_load_records(transaction, {source for source, path in records if path in paths})
        reverted_ids = []
        for file in (file for file in records.values() if file.path in paths):
            file_loads = [load for load in loads if (load.source, load.path) == (file.source, file.path)]
            current_ids = [load.load_id for load in file_loads if load.digest == file.digest]
            previous_ids = [load.load_id for load in file_loads if load.digest != file.digest]
            reverted_ids += previous_ids if earlier else current_ids
            previous_digests = {load.digest for load in file_loads} - {file.digest}
            for digest in previous_digests if earlier else {file.digest} - {""}:
                files.exclude_content(transaction, file.source, digest)
            if previous_ids and not earlier:
                log.warning("%s held other content before, which stays. Unload that with --earlier.", file.path)
            if not earlier:
                files.record_file(transaction, replace(file, state="unloaded", problem=None))
                files.replace_rejected_rows(transaction, file, None)
        changed_count = EventWriter(transaction).revert_loads(reverted_ids)
        files.delete_load_records(transaction, reverted_ids)
        if changed_count:
            start_epoch(transaction)
            update_crawlers(transaction, context.settings.timezone, context.settings.history.crawler_reads_per_day)
    return changed_count


def restore_files(context: PipelineContext, names: Sequence[str]) -> None:
    """Let the next load read the unloaded content of the files again, under any path."""
    with context.database.transaction() as transaction:
        lock_event_store(transaction)
        records = files.fetch_file_records(transaction)
        for name in names:
            path = _resolve_loaded_path(context, name, {path for _, path in records})
            unloaded = [file for file in records.values() if (file.path, file.state) == (path, "unloaded")]
            if not unloaded:
                raise NtlError(f"File {name} is not unloaded, so there is nothing to restore.")
            for file in unloaded:
                files.restore_content(transaction, file.source, file.digest)


def _resolve_loaded_path(context: PipelineContext, name: str, loaded_paths: set[str]) -> str:
    """Return the path in ntl.files of `name`, which is such a path or is relative to the working directory."""
    directory, path = context.file.path.parent, Path(name).expanduser()
    absolute, *others = (format_local_path(directory, form) for form in (path.absolute(), path, path.resolve()))
    for candidate in (absolute, name, *others):
        if candidate in loaded_paths:
            return candidate
    raise NtlError(f'No file {name} has been loaded. `ntl sql "SELECT * FROM ntl.files"` lists those that have.')
