"""Parses the columns of a raw batch as ids, labels, texts, numbers and timestamps."""

import logging
import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ntl_tasks.common.timestamps import get_day_end, get_day_start
from ntl_tasks.config.base import normalize_label
from ntl_tasks.ingest.source_schema import UNREADABLE, FileRejectedError, RawBatch, SourceSchema
from ntl_tasks.ingest.validation.sentinel_timestamps import find_open_ended_timestamps, find_zero_timestamps
from ntl_tasks.ingest.validation.timestamp_parsing import parse_timestamps
from ntl_tasks.store.db.copy import SEPARATOR

log = logging.getLogger(__name__)

_NULL_NUMBERS = ("NA", "N/A", "n/a", "#N/A", "NaT", "-")  # in addition to `SourceSchema.null_values`
_NULL_TIMESTAMPS = (*_NULL_NUMBERS, "0000-00-00", "0000-00-00 00:00:00")
_INTEGRAL_FLOAT = r"^-?(?:0|[1-9]\d*)(?:\.0+|,00?)$"
# Requires a decimal mark or a signed exponent, since 12e34567 and 1e3 are hexadecimal ids.
_SCIENTIFIC_NOTATION = r"^-?\d(?:[.,]\d+[eE]\+?|[eE]\+)\d{1,3}$"
# A comma is a decimal mark, unless it could also be a thousands separator.
_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+|\d+,(\d\d?|\d{4,})|0,\d+)([eE][-+]?\d+)?")
_MAX_MAGNITUDES = {"count": 10**6, "rating": 10**12}


def to_mask(flags: pa.Array) -> np.ndarray:
    return flags.fill_null(False).to_numpy(zero_copy_only=False)


def _get_data_bytes(strings: pa.Array) -> np.ndarray:
    """Return the data buffer, a superset of the strings' bytes. Scanning it is much faster than matching each."""
    return np.frombuffer(strings.buffers()[2] or b"", np.uint8)


def may_have_spaces(strings: pa.Array) -> bool:
    """Return False if `strings` are all printable ASCII without spaces, and so need no trimming."""
    content = _get_data_bytes(strings)
    return bool(len(content) and (content.min() <= ord(" ") or content.max() > ord("~")))


def _may_have_floats(strings: pa.Array) -> bool:
    content = _get_data_bytes(strings).tobytes()
    return any(byte in content for byte in b".,+") and (pc.min(strings).as_py() or ":")[0] <= "9"


def _replace_with_null(strings: pa.Array, null_values: tuple[str, ...]) -> pa.Array:
    # Lengths and single bytes rule out most of `null_values`, at a fraction of the cost of hashing each string.
    lengths, content = pc.min_max(pc.binary_length(strings)).as_py(), _get_data_bytes(strings).tobytes()
    candidates = [
        value
        for value in map(str.encode, null_values)
        if (lengths["min"] or 0) <= len(value) <= (lengths["max"] or 0) and all(byte in content for byte in value)
    ]
    if candidates and (is_null := pc.is_in(strings, pa.array(candidates, pa.string()))).true_count:
        return pc.if_else(is_null, None, strings)
    return strings


class ColumnParser:
    """Parses columns by canonical `name`, and records each row's first error. A reason never quotes a value."""

    def __init__(self, batch: RawBatch, schema: SourceSchema) -> None:
        self._batch, self._schema, self._limits = batch, schema, schema.limits
        self._reasons = [""]
        self._error_codes = np.zeros(len(batch.line_numbers), np.int16)  # indices into `_reasons`; 0 if valid

    @property
    def is_rejected(self) -> np.ndarray:
        return self._error_codes != 0

    def reject_rows(self, mask: np.ndarray, name: str, reason: str) -> None:
        if mask.any():
            self._error_codes[mask & ~self.is_rejected] = len(self._reasons)
            self._reasons.append(f"{self._describe_column(name)} {reason}")

    def select_accepted(self, columns: dict[str, pa.Array], mask: np.ndarray | bool = True) -> pa.Table:
        is_accepted = ~self.is_rejected & mask
        return pa.table(columns) if is_accepted.all() else pa.table(columns).filter(is_accepted)

    def get_rejected_rows(self) -> pa.Table:
        """Return the `line` and `reason` of each rejected or malformed row."""
        indices, malformed = np.flatnonzero(self._error_codes), self._batch.malformed_rows
        lines = [*self._batch.line_numbers[indices].tolist(), *(line for line, _ in malformed)]
        reasons = [*(self._reasons[code] for code in self._error_codes[indices]), *(reason for _, reason in malformed)]
        return pa.table({"line": pa.array(lines, pa.int64()), "reason": pa.array(reasons, pa.string())})

    def has_column(self, name: str) -> bool:
        return self._schema.get_source_name(name) in self._batch.columns

    def get_strings(self, name: str, extra_null_values: tuple[str, ...] = ()) -> pa.Array:
        """Return the column trimmed, and null where it is one of the source's null values or `extra_null_values`."""
        if not self.has_column(name):
            return pa.nulls(len(self._error_codes), pa.string())
        column = self._batch.columns[self._schema.get_source_name(name)].cast(pa.string())
        if may_have_spaces(column):
            column = pc.utf8_trim_whitespace(column)
        return _replace_with_null(column, (*self._schema.null_values, *extra_null_values))

    def parse_id(self, name: str, required: np.ndarray | bool = True) -> pa.Array:
        """Read 7.0 as 7, independently of other rows: dataframes write an integer column that has a null as floats."""
        column = self._parse_single_line(name, required)
        if not _may_have_floats(column):
            return column
        is_float = pc.match_substring_regex(column, f"{_INTEGRAL_FLOAT}|{_SCIENTIFIC_NOTATION}")
        if not is_float.true_count:
            return column
        reason = "is in scientific notation, so it may have lost digits (export ids as text, without a spreadsheet)"
        self.reject_rows(to_mask(pc.match_substring_regex(column, _SCIENTIFIC_NOTATION)), name, reason)
        integers = pc.utf8_rtrim(pc.utf8_rtrim(column, "0"), ".,")
        column = _replace_with_null(pc.if_else(is_float, integers, column), self._schema.null_values)
        return self._reject_missing(column, name, required)

    def parse_label(self, name: str, required: np.ndarray | bool = True) -> pa.Array:
        encoded = self._parse_single_line(name, required).dictionary_encode()
        return pa.array(map(normalize_label, encoded.dictionary.to_pylist()), pa.string()).take(encoded.indices)

    def parse_text(self, name: str) -> pa.Array:
        column = self._get_bounded_strings(name, "field_characters")
        if _get_data_bytes(column).min(initial=255) < ord(" "):
            self.reject_rows(to_mask(pc.match_substring(column, UNREADABLE)), name, "is not readable text")
            column = pc.replace_substring(column, SEPARATOR, " ")
        return column

    def parse_number(self, name: str, required: np.ndarray | bool = False) -> pa.Array:
        column = self._reject_missing(self.get_strings(name, _NULL_NUMBERS), name, required)
        if column.null_count == len(column):
            return pa.nulls(len(column), pa.float64())
        encoded = column.dictionary_encode()
        numbers = pa.array(map(_parse_number, encoded.dictionary.to_pylist()), pa.float64()).take(encoded.indices)
        numbers = pc.if_else(pc.less_equal(pc.abs(numbers), float(_MAX_MAGNITUDES[name])), numbers, None)
        reason = f"is not a plain number of at most {_MAX_MAGNITUDES[name]:,}"
        self.reject_rows(to_mask(column.is_valid()) & to_mask(numbers.is_null()), name, reason)
        return numbers

    def parse_timestamp(self, name: str, *, required: bool = False) -> pa.Array:
        """Return epoch microseconds. A zero time, such as 1970-01-01, is null unless `required`."""
        column = self._reject_missing(self._get_timestamp_column(name), name, required)
        schema, limits, label = self._schema, self._limits, self._describe_column(name)
        timestamps, errors = parse_timestamps(column, schema.source.time_format, schema.source_zone, label)
        is_early, is_late = self._compare_with_limits(timestamps)
        errors[f"is before {limits.earliest_day} (see time_format, or limits.earliest_day)"] = is_early
        errors[f"is after {limits.latest_day} (see time_format, or limits.latest_day)"] = is_late
        is_zero = np.zeros(len(column), bool) if required else find_zero_timestamps(column, timestamps)
        for reason, mask in errors.items():
            self.reject_rows(mask & ~is_zero, name, reason)
        return pc.if_else(is_zero, None, timestamps) if is_zero.any() else timestamps

    def parse_withdrawal_timestamp(self, name: str) -> pa.Array:
        """Null means never. An invalid value also withdraws, since rejecting its row would leave the article live."""
        column, schema = self._get_timestamp_column(name), self._schema
        if column.null_count == len(column):
            return pa.nulls(len(column), pa.int64())
        timestamps, errors = parse_timestamps(column, schema.source.time_format, schema.source_zone, label=None)
        is_early, is_late = self._compare_with_limits(timestamps)
        is_open_ended = is_late | find_open_ended_timestamps(column, timestamps)
        errors[f"is before {self._limits.earliest_day}"] = is_early
        is_invalid = np.any(list(errors.values()), axis=0) & ~is_open_ended
        timestamps = pc.if_else(is_open_ended, None, timestamps)
        if not is_invalid.any():
            return timestamps
        reason = max(errors, key=lambda reason: np.count_nonzero(errors[reason] & is_invalid))
        self._report_invalid_withdrawals(is_invalid, f"{self._describe_column(name)} {reason}")
        earliest_us = get_day_start(self._limits.earliest_day, schema.zone)
        fallback = pc.coalesce(self.parse_timestamp("updated_at"), self.parse_timestamp("published_at"), earliest_us)
        return pc.if_else(is_invalid, fallback, timestamps)

    def _report_invalid_withdrawals(self, is_invalid: np.ndarray, reason: str) -> None:
        """Log a warning, or reject the file if they are so many that the column's format is the likelier cause."""
        lines, row_count = self._batch.line_numbers[is_invalid], len(is_invalid)
        summary = f"{reason} in {len(lines):,} of {row_count:,} rows, the first on line {lines[0]:,}"
        if len(lines) > max(10, row_count / 10) or len(lines) == row_count > 3:
            raise FileRejectedError(
                f"{summary}, and loading them would withdraw those articles. In [sources.{self._schema.name}], set "
                "`time_format` if the values are times, or `null_values` if they mean that an article is not withdrawn."
            )
        log.warning("%s: %s. Those articles count as withdrawn.", self._schema.name, summary)

    def _get_timestamp_column(self, name: str) -> pa.Array:
        column = self._batch.columns.get(self._schema.get_source_name(name))
        return self.get_strings(name, _NULL_TIMESTAMPS) if column is None or pa.types.is_string(column.type) else column

    def _compare_with_limits(self, timestamps: pa.Array) -> tuple[np.ndarray, np.ndarray]:
        """Mark the timestamps before limits.earliest_day, and those after limits.latest_day."""
        limits, zone = self._limits, self._schema.zone
        is_early = to_mask(pc.less(timestamps, get_day_start(limits.earliest_day, zone)))
        return is_early, to_mask(pc.greater_equal(timestamps, get_day_end(limits.latest_day, zone)))

    def _parse_single_line(self, name: str, required: np.ndarray | bool) -> pa.Array:
        column = self._reject_missing(self._get_bounded_strings(name, "name_characters"), name, required)
        if _get_data_bytes(column).min(initial=255) < ord(" "):
            has_control_character = to_mask(pc.match_substring_regex(column, r"[\x00-\x1f]"))
            self.reject_rows(has_control_character, name, "is not one line of readable text")
        return column

    def _get_bounded_strings(self, name: str, limit_name: str) -> pa.Array:
        column, max_length = self.get_strings(name), getattr(self._limits, limit_name)
        if (pc.max(pc.binary_length(column)).as_py() or 0) > max_length:
            reason = f"is over {max_length:,} characters long (limits.{limit_name})"
            self.reject_rows(to_mask(pc.greater(pc.utf8_length(column), max_length)), name, reason)
        return column

    def _reject_missing(self, column: pa.Array, name: str, required: np.ndarray | bool) -> pa.Array:
        if column.null_count:
            self.reject_rows(to_mask(column.is_null()) & required, name, "is missing")
        return column

    def _describe_column(self, name: str) -> str:
        source_name = self._schema.get_source_name(name)
        return name if source_name == name else f"{name} ({source_name})"


def _parse_number(text: str) -> float | None:
    text = text.replace("−", "-")
    return float(text.replace(",", ".")) if _NUMBER.fullmatch(text) else None
