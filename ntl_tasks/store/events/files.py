"""The input files that loads have seen, and the loads of their contents."""

from collections.abc import Iterable
from dataclasses import asdict, dataclass

import pyarrow as pa

from ntl_tasks.store.db.copy import copy_columns_in
from ntl_tasks.store.db.engine import Transaction


@dataclass(frozen=True)
class FileRecord:
    source: str
    path: str
    stat_fingerprint: str  # of the size and times, so that an unchanged file is not opened
    digest: str  # of the content
    config_hash: str  # of the settings that it was parsed with
    state: str  # loaded, refused or unloaded
    problem: str | None = None


@dataclass(frozen=True)
class LoadRecord:
    """One stored content of a file. An overwritten file has several."""

    load_id: int
    source: str
    path: str
    size: int
    digest: str
    config_hash: str  # empty if unknown
    ends_with_newline: bool
    accepted_count: int
    rejected_count: int


def fetch_file_records(transaction: Transaction) -> dict[tuple[str, str], FileRecord]:
    return {(row.source, row.path): FileRecord(*row) for row in transaction.fetch_all("files.all_files")}


def record_file(transaction: Transaction, file: FileRecord) -> None:
    transaction.run("files.upsert_file", **asdict(file))


def delete_file_record(transaction: Transaction, file: FileRecord) -> None:
    transaction.run("files.delete_file", source=file.source, path=file.path)


def move_file(transaction: Transaction, source: str, path: str, new_path: str) -> None:
    """Assign the loads of `path` to `new_path`, and delete the record of `path`."""
    transaction.run("files.move_file", source=source, path=path, new_path=new_path)


def fetch_load_records(transaction: Transaction, sources: Iterable[str]) -> list[LoadRecord]:
    """Return the loads of `sources`, oldest first."""
    return [LoadRecord(*row) for row in transaction.fetch_all("files.loads", sources=list(sources))]


def insert_load_record(transaction: Transaction, file: FileRecord, size: int, ends_with_newline: bool) -> int:
    """Return the new load id."""
    return transaction.fetch_value("files.insert_load", size=size, ends_with_newline=ends_with_newline, **asdict(file))


def update_load_counts(transaction: Transaction, load_id: int, accepted: int, filtered: int, rejected: int) -> None:
    transaction.run("files.update_load", load_id=load_id, accepted=accepted, filtered=filtered, rejected=rejected)


def delete_load_records(transaction: Transaction, load_ids: list[int]) -> None:
    transaction.run("files.delete_loads", load_ids=load_ids)


def fetch_unloaded_contents(transaction: Transaction) -> set[tuple[str, str]]:
    """Return the (source, digest) of each content that loads skip."""
    return {(row.source, row.digest) for row in transaction.fetch_all("files.unloaded_contents")}


def exclude_content(transaction: Transaction, source: str, digest: str) -> None:
    transaction.run("files.exclude_content", source=source, digest=digest)


def restore_content(transaction: Transaction, source: str, digest: str) -> None:
    """Undo `exclude_content`, so that the next load reads the files that have this content."""
    transaction.run("files.restore_content", source=source, digest=digest)


def replace_rejected_rows(transaction: Transaction, file: FileRecord, rows: pa.Table | None) -> None:
    """`rows` has the columns line and reason."""
    transaction.run("files.delete_rejected_rows", source=file.source, path=file.path)
    if rows:
        columns = [pa.repeat(file.path, len(rows)), pa.repeat(file.source, len(rows)), rows["line"].cast(pa.int64())]
        copy_columns_in(transaction, "files.copy_rejected_rows", [*columns, rows["reason"]])
