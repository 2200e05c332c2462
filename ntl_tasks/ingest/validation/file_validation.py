"""File validation. Accepted rows are staged in a temporary file, since the last row can still reject the whole file."""

import re
import tempfile
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from threading import Event
from typing import IO

import pyarrow as pa
import pyarrow.compute as pc

from ntl_tasks.config.sources import LimitSettings
from ntl_tasks.ingest.readers.format_detection import read_batches
from ntl_tasks.ingest.source_schema import FileRejectedError, RawBatch, SourceSchema, normalize_column_name
from ntl_tasks.ingest.validation.column_parsers import ColumnParser
from ntl_tasks.ingest.validation.publication_status import CatalogSummary
from ntl_tasks.ingest.validation.row_validation import SOURCE_PARSERS, select_rows
from ntl_tasks.store.events.event_types import ARTICLES, EventType

_BUFFER_BYTES = 32 << 20
_IN_MEMORY_BYTES = 1 << 20
_DICTIONARY_COLUMNS = ("article_id", "app_id", "genre", "category_path")  # user ids repeat too little to benefit
_COLUMN_MAPPING_HINT = ' If the field has another name, or is nested, set `columns`, as in { user_id = "user.id" }.'
_LIMIT_BY_COLUMN = {"genre": "genres", "category_path": "categories"}  # the limit on the column's distinct values


class ValidatedFile:
    """The staged rows and the row counts of one version of a file."""

    def __init__(self, schema: SourceSchema) -> None:
        self._schema = schema
        self._spool = tempfile.SpooledTemporaryFile(_IN_MEMORY_BYTES)  # noqa: SIM115
        self._spooled_batches: list[tuple[EventType, int]] = []  # with the size in bytes
        self._buffered_tables: dict[EventType, list[pa.Table]] = defaultdict(list)
        self._buffered_bytes = 0
        self._rejected_tables: list[pa.Table] = []
        self.column_names: set[str] = set()
        self._has_partial_match = False  # a row matches each key of `where` that its batch has a column for
        self.accepted_count = self.filtered_count = self.rejected_count = 0
        self.malformed_count = 0  # rejected rows of which no field could be read
        self.labels: dict[str, set[str]] = defaultdict(set)  # distinct genres and categories, by the limit's name
        self.catalog = CatalogSummary(schema)

    def iter_batches(self) -> Iterator[tuple[EventType, pa.RecordBatch]]:
        """Yield the accepted rows in line order, with repetitive columns dictionary-encoded."""
        self._spool.seek(0)
        for event_type, size in self._spooled_batches:
            yield event_type, pa.ipc.open_stream(self._spool.read(size)).read_next_batch()

    def close(self) -> None:
        """Delete the temporary file."""
        with suppress(OSError):  # closing flushes, which fails again on a full disk
            self._spool.close()

    __del__ = close

    def get_rejected_rows(self) -> pa.Table:
        """Return the `line` and `reason` of each rejected row. Requires `rejected_count > 0`."""
        return pa.concat_tables(self._rejected_tables).sort_by("line")

    def describe_most_common_error(self) -> str:
        groups = self.get_rejected_rows().group_by("reason", use_threads=False)
        counts = groups.aggregate([("line", "count"), ("line", "min")])
        top = counts.sort_by([("line_count", "descending")]).slice(0, 1).to_pylist()[0]
        return f"{top['reason']} ({top['line_count']:,}, the first on line {top['line_min']:,})"

    def add_batch(self, batch: RawBatch) -> dict[EventType, pa.Table]:
        """Filter out, reject or accept each row of `batch`. Stages the accepted rows, and returns them."""
        selection = select_rows(batch, self._schema)
        parser = ColumnParser(batch.filter_rows(selection.is_selected), self._schema)
        accepted_rows = SOURCE_PARSERS[self._schema.name](parser)
        if ARTICLES in accepted_rows:
            self.catalog.add_batch(batch, selection, parser.is_rejected, accepted_rows[ARTICLES])
        if rejected_rows := parser.get_rejected_rows():
            self._rejected_tables.append(rejected_rows)
        self.filtered_count += int((~selection.is_selected).sum())
        self.rejected_count += len(rejected_rows)
        self.malformed_count += len(batch.malformed_rows)
        self.column_names.update(batch.columns)
        self._has_partial_match |= bool(selection.matches_present_keys.any())
        for event_type, rows in accepted_rows.items():
            self.accepted_count += len(rows)
            for name in _LIMIT_BY_COLUMN.keys() & rows.column_names:
                self.labels[_LIMIT_BY_COLUMN[name]].update(pc.unique(rows[name]).drop_null().to_pylist())
            self._buffered_tables[event_type] += [rows] if len(rows) else []
            self._buffered_bytes += rows.nbytes
        if self._buffered_bytes >= _BUFFER_BYTES:
            self.flush()
        return accepted_rows

    def flush(self) -> None:
        """Write the buffered rows to the temporary file."""
        for event_type, rows in ((key, pa.concat_tables(each)) for key, each in self._buffered_tables.items() if each):
            names, start = rows.column_names, self._spool.tell()
            columns = [rows[name].dictionary_encode() if name in _DICTIONARY_COLUMNS else rows[name] for name in names]
            batch = pa.record_batch([column.combine_chunks() for column in columns], names)
            with pa.ipc.new_stream(self._spool, batch.schema) as writer:
                writer.write_batch(batch)
            self._spooled_batches.append((event_type, self._spool.tell() - start))
        self._spool.flush()  # so that a full disk fails here
        self._buffered_tables.clear()
        self._buffered_bytes = 0

    @property
    def exceeds_error_threshold(self) -> bool:
        """Over 10 rows and over 10% are invalid: of the file's rows, or of those that `where` selected."""
        return any(invalid > 10 and invalid * 9 > other for invalid, other in self._count_invalid_rows())

    def _count_invalid_rows(self) -> list[tuple[int, int]]:
        """Return (invalid_count, other_count) for the whole file, and for the rows that `where` selected."""
        return [
            (self.rejected_count, self.accepted_count + self.filtered_count),
            (self.rejected_count - self.malformed_count, self.accepted_count + self.catalog.unpublished_count),
        ]

    def check_error_rate(self) -> None:
        """Raise FileRejectedError if too many rows are invalid, or an error in the file or in `where` leaves none."""
        name, where = self._schema.name, self._schema.source.where
        absent_keys = [key for key, value in where.items() if key not in self.column_names and value != ""]
        # An absent key is an error only if it is the reason that no row was selected.
        if absent_keys and self._has_partial_match and not self.accepted_count:
            raise FileRejectedError(
                f"no row has the key {' or '.join(absent_keys)}, which `where` in [sources.{name}] tests. "
                'Correct `where`; a nested key is written with dots, as in { "event.type" = "open" }.'
            )
        has_only_invalid_rows = any(invalid and not other for invalid, other in self._count_invalid_rows())
        if self.exceeds_error_threshold or has_only_invalid_rows:
            reason = self.describe_most_common_error()
            row_count = self.accepted_count + self.filtered_count + self.rejected_count
            raise FileRejectedError(
                f"{self.rejected_count:,} of its {row_count:,} rows are bad. Most often, {reason}. Fix the file "
                f"or [sources.{name}], and load again.{_COLUMN_MAPPING_HINT if ' is missing ' in reason else ''}"
            )


def validate_file(content: IO[bytes], size: int, schema: SourceSchema, cancelled: Event) -> ValidatedFile:
    """Validate and stage every row. Raises FileRejectedError, or InterruptedError once `cancelled` is set."""
    validated, limits = ValidatedFile(schema), schema.limits
    for batch in read_batches(content, size, schema):
        if cancelled.is_set():
            raise InterruptedError
        validated.add_batch(batch)
        check_label_counts(validated.labels, limits)
        if validated.rejected_count > limits.rejected_rows:
            raise FileRejectedError(
                f"over {limits.rejected_rows:,} rows are bad (`rejected_rows` in [limits]). "
                f"Most often, {validated.describe_most_common_error()}."
            )
    if validated.exceeds_error_threshold:
        validated.check_error_rate()
    validated.flush()
    return validated


def check_label_counts(labels: dict[str, set[str]], limits: LimitSettings) -> None:
    for limit_name in (name for name, values in labels.items() if len(values) > getattr(limits, name)):
        raise FileRejectedError(
            f"with it there would be over {getattr(limits, limit_name):,} distinct {limit_name}. "
            f"Check that `columns` names the right column, or raise `{limit_name}` in [limits]."
        )


def describe_rejection(error: FileRejectedError, path: str, schema: SourceSchema) -> str:
    """Return the message of `error`, with the cause if the missing column is a Hive partition key of `path`."""
    partition_keys = set(map(normalize_column_name, re.findall(r"(?:^|/)([^/=]+)=[^/]*(?=/)", path)))
    match = re.search(r"(?:has no column|no row has the key) ([^;,]+?)(?:[;,]|\. )|often, (.+?) is missing", str(error))
    missing = set(map(normalize_column_name, re.split(r" or | \(", match[1] or match[2]))) if match else set()
    for name in (name for name in schema.source_columns if normalize_column_name(name) in missing & partition_keys):
        return (
            f"{error} `{name}` is a Hive partition column, which is only in the directory name, and "
            "those are not read. Write it into the rows, or select the partition with `path` instead of `where`."
        )
    return str(error)
