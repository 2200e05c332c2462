"""Validates the first rows of a file without storing them, for `ntl load --dry-run`."""

from typing import NamedTuple

from ntl_tasks.common.timestamps import to_datetime
from ntl_tasks.config.sources import COLUMNS
from ntl_tasks.ingest.discovery import SourceFile
from ntl_tasks.ingest.file_copy import reject_on_read_error
from ntl_tasks.ingest.readers.format_detection import read_batches
from ntl_tasks.ingest.source_schema import SourceSchema
from ntl_tasks.ingest.validation.file_validation import ValidatedFile, check_label_counts

_SAMPLED_ROWS = 10_000
_DISPLAYED_ROWS = 5


class FilePreview(NamedTuple):
    accepted_count: int
    filtered_count: int
    rejected_count: int
    columns: dict[str, str]  # the source name by canonical name, of the columns that the file has
    rows: list[list[str]]
    rejections: list[tuple[int, str]]  # line number, reason


def preview_file(file: SourceFile, schema: SourceSchema) -> FilePreview:
    """Raises FileRejectedError if the sample alone would be rejected."""
    sample, rows = ValidatedFile(schema), []
    with reject_on_read_error(), file.open() as content:
        for batch in read_batches(content, file.size, schema):
            rows += [row for table in sample.add_batch(batch).values() for row in table[:_DISPLAYED_ROWS].to_pylist()]
            if sample.accepted_count + sample.rejected_count >= _SAMPLED_ROWS:
                break
    check_label_counts(sample.labels, schema.limits)
    sample.check_error_rate()
    source_names = {name: schema.get_source_name(name) for name in COLUMNS[schema.name]}
    columns = {name: source_name for name, source_name in source_names.items() if source_name in sample.column_names}
    cells = [[_format_value(name, row.get(name), schema) for name in columns] for row in rows[:_DISPLAYED_ROWS]]
    rejected_rows = sample.get_rejected_rows()[:_DISPLAYED_ROWS].to_pylist() if sample.rejected_count else []
    rejections = [(row["line"], row["reason"]) for row in rejected_rows]
    return FilePreview(sample.accepted_count, sample.filtered_count, sample.rejected_count, columns, cells, rejections)


def _format_value(name: str, value: object, schema: SourceSchema) -> str:
    if name.endswith("_at") and isinstance(value, int):
        return to_datetime(value, schema.zone).isoformat()
    return "" if value is None else f"{value:g}" if isinstance(value, float) else str(value)[:80]
