"""The columns that a source expects, and the batch and error types that all readers share."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from zoneinfo import ZoneInfo

import numpy as np
import pyarrow as pa

from ntl_tasks.config.sources import COLUMNS, LimitSettings, SourceSettings
from ntl_tasks.errors import NtlError

UNREADABLE = "\0"  # replaces a value that is not valid text, so that validation rejects its row
# What SQL clients, Python, dataframes and JavaScript print for a missing value. `NA` is absent: it is also a real id.
NULL_LITERALS = ("NULL", "null", "None", "nan", "NaN", "<NA>", "undefined")

# Each source needs one of these sets of columns.
_REQUIRED_COLUMNS: dict[str, list[tuple[str, ...]]] = {
    "apps": [("app_id", "genre")],
    "articles": [("article_id", "category")],
    "installs": [("user_id", "app_id"), ("user_id", "genre", "count")],
    "reads": [("user_id", "article_id", "read_at")],
}


class FileRejectedError(NtlError):
    """A whole file failed validation. The message reaches task logs, so it never quotes what could be an id."""


@dataclass(frozen=True)
class RawBatch:
    """Consecutive rows of a file, before validation."""

    columns: dict[str, pa.Array]  # by source name: strings, or typed timestamps
    line_numbers: np.ndarray  # (row_count,), the first line of each row, from 1
    malformed_rows: list[tuple[int, str]] = field(default_factory=list)  # (line number, reason); not in `columns`

    def filter_rows(self, mask: np.ndarray) -> RawBatch:
        if mask.all():
            return self
        columns = {name: column.filter(mask) for name, column in self.columns.items()}
        return RawBatch(columns, self.line_numbers[mask], self.malformed_rows)


@dataclass(frozen=True)
class SourceSchema:
    """A column's canonical name is ntl's, such as `user_id`. Its source name is what `columns` maps that to."""

    name: str
    source: SourceSettings
    zone: ZoneInfo  # the project's
    limits: LimitSettings

    @property
    def source_zone(self) -> ZoneInfo:
        """The zone of the source's timestamps that have no UTC offset."""
        return self.source.timezone or self.zone

    @cached_property
    def null_values(self) -> tuple[str, ...]:
        """The strings that mean a missing value in every column."""
        return ("", "\\N", *NULL_LITERALS, *(str(value).strip() for value in self.source.null_values))

    def get_source_name(self, canonical_name: str) -> str:
        return self.source.columns.get(canonical_name, canonical_name)

    @cached_property
    def source_columns(self) -> list[str]:
        """The source names of the columns to read. A column that is mapped to "" is not read."""
        return list(dict.fromkeys(filter(None, [*map(self.get_source_name, COLUMNS[self.name]), *self.source.where])))

    def find_columns(self, header: Sequence[str]) -> dict[str, list[int]]:
        """Return the matching indices of each of `source_columns` that `header` has."""
        return {name: indices for name in self.source_columns if (indices := _find_indices(name, header))}

    def find_missing_columns(self, header: Sequence[str]) -> list[str]:
        """Return the required columns, and those named in the settings, that `header` lacks."""
        configured = [*filter(None, self.source.columns.values()), *self.source.where]
        column_sets = (
            dict.fromkeys([*(self.get_source_name(name) or name for name in required), *configured])
            for required in _REQUIRED_COLUMNS[self.name]
        )
        return min(([name for name in each if not _find_indices(name, header)] for each in column_sets), key=len)

    def match_columns(self, header: Sequence[str]) -> dict[str, int]:
        """Return the index of each of `source_columns` that `header` has. Raises FileRejectedError."""
        matches = self.find_columns(header)
        if missing := self.find_missing_columns(header):
            # Without one known name, the line could be a row of ids.
            details = f"; its columns are {', '.join(repr(name[:40]) for name in header[:30])}" if matches else ""
            raise FileRejectedError(
                f"it has no column {' or '.join(missing)}{details}. In [sources.{self.name}], set "
                "`columns` if the names differ, `header` if the file has none, or `delimiter` if that is unusual."
            )
        for name, count in ((name, len(indices)) for name, indices in matches.items() if len(indices) > 1):
            raise FileRejectedError(f"it has {count} columns named {name}. Rename one, or choose with `columns`.")
        return {name: indices[0] for name, indices in matches.items()}


def _find_indices(name: str, header: Sequence[str]) -> list[int]:
    """Return the indices of `name` in `header`, else of names that differ only in case, spacing or punctuation."""
    exact, normalized = [index for index, other in enumerate(header) if other == name], normalize_column_name(name)
    return exact or [index for index, other in enumerate(header) if normalize_column_name(other) == normalized]


@lru_cache(maxsize=4096)
def normalize_column_name(name: str) -> str:
    return re.sub(r"[\W_]", "", name[:1000].casefold()) or name
