"""The publication statuses of a catalog file's rows, and the times of the withdrawals that they imply."""

from datetime import UTC, datetime

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ntl_tasks.common.timestamps import MAX_TIMESTAMP, MIN_TIMESTAMP, to_timestamp
from ntl_tasks.ingest.source_schema import RawBatch, SourceSchema
from ntl_tasks.ingest.validation.column_parsers import ColumnParser
from ntl_tasks.ingest.validation.row_validation import FilterResult, has_status_filter


class CatalogSummary:
    """The data of a catalog file that the loader needs besides its accepted rows. Times are in microseconds."""

    def __init__(self, schema: SourceSchema) -> None:
        self._schema, self._now_us = schema, to_timestamp(datetime.now(UTC))
        self._statuses: list[pa.Table] = []
        self._latest_times: dict[str, int] = {}  # by column
        self.rejected_ids: list[pa.Array] = []
        self.unpublished_count = 0

    def add_batch(self, batch: RawBatch, selection: FilterResult, is_rejected: np.ndarray, accepted: pa.Table) -> None:
        """`is_rejected` has one element for each selected row of `batch`, and `accepted` has the other rows."""
        self._add_times(accepted)
        selected = batch.filter_rows(selection.is_selected)
        rejected = selected.filter_rows(is_rejected)
        parser = ColumnParser(rejected, self._schema)
        self.rejected_ids.append(parser.parse_id("article_id").drop_null())
        # A withdrawal must not be lost to an error in another field of its row.
        withdrawn_at = parser.parse_timestamp("withdrawn_at").fill_null(MAX_TIMESTAMP).to_numpy()
        withdrawal_lines = rejected.line_numbers[withdrawn_at <= to_timestamp(datetime.now(UTC))]
        if has_status_filter(self._schema) or len(withdrawal_lines):
            unpublished = batch.filter_rows(selection.is_unpublished | np.isin(batch.line_numbers, withdrawal_lines))
            statuses = _read_statuses(accepted, selected.line_numbers[~is_rejected], unpublished, self._schema)
            self._add_times(statuses)
            self._statuses.append(statuses.drop_columns("published_at"))
            self.unpublished_count += len(statuses) - len(accepted)

    def _add_times(self, rows: pa.Table) -> None:
        """Record the latest `updated_at` and `published_at` of `rows`, ignoring scheduled times."""
        for name in ("updated_at", "published_at"):
            times = rows[name].fill_null(MIN_TIMESTAMP).to_numpy()
            if (latest_us := int(times[times <= self._now_us].max(initial=MIN_TIMESTAMP))) > MIN_TIMESTAMP:
                self._latest_times[name] = max(latest_us, self._latest_times.get(name, MIN_TIMESTAMP))

    def get_export_time(self, newest_read_us: int | None) -> int:
        """Return a lower bound on the time of the export, from the file's own times if it has any."""
        times = self._latest_times
        return times.get("updated_at", times.get("published_at", newest_read_us or self._now_us))

    def build_statuses(self, export_us: int) -> list[pa.RecordBatch]:
        """Return rows of `article_id`, `updated_at` and `withdrawn_at`, in line order."""
        batches, latest_update_us = [], self._latest_times.get("updated_at", self._now_us)
        for rows in filter(len, self._statuses):
            updated_at = rows["updated_at"].fill_null(MIN_TIMESTAMP).to_numpy()
            is_unknown = np.abs(updated_at) == MAX_TIMESTAMP
            withdrawn_at = np.where(is_unknown, export_us, np.minimum(updated_at, self._now_us))
            columns = {
                "article_id": rows["article_id"].combine_chunks(),
                "updated_at": np.where(updated_at == MAX_TIMESTAMP, latest_update_us, updated_at),
                "withdrawn_at": pa.array(withdrawn_at, mask=~rows["is_unpublished"].to_numpy()),
            }
            batches.append(pa.record_batch(columns))
        return batches


def _read_statuses(published: pa.Table, lines: np.ndarray, unpublished: RawBatch, schema: SourceSchema) -> pa.Table:
    """Merge the `published` rows of a batch, whose line numbers are `lines`, with its `unpublished` rows, by line.

    An unpublished row needs only an id. Its timestamps are MAX_TIMESTAMP where they are invalid.
    """

    def parse_time(name: str) -> pa.Array:
        parser = ColumnParser(unpublished, schema)
        times = parser.parse_timestamp(name)
        return pc.if_else(parser.is_rejected, MAX_TIMESTAMP, times)

    parser = ColumnParser(unpublished, schema)
    columns = {name: parse_time(name) for name in ("updated_at", "published_at")}
    columns["article_id"] = parser.parse_id("article_id")
    parts = [
        published.select(list(columns)).append_column("line", pa.array(lines)),
        parser.select_accepted(columns | {"line": pa.array(unpublished.line_numbers)}),
    ]
    is_unpublished = np.repeat([False, True], [len(part) for part in parts])
    return pa.concat_tables(parts).append_column("is_unpublished", pa.array(is_unpublished)).sort_by("line")
