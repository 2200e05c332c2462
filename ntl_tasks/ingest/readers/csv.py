"""CSV and TSV. Arrow parses each block in which every line is a row, and Python's csv module the other blocks."""

import csv
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from ntl_tasks.ingest.readers.line_reader import LineReader
from ntl_tasks.ingest.source_schema import FileRejectedError, RawBatch, SourceSchema, normalize_column_name
from ntl_tasks.ingest.validation.column_parsers import may_have_spaces, to_mask

_DEFAULT_DELIMITERS = (",", "\t", ";", "|")
_SUBSTITUTE_DELIMITER = "\x1f"  # replaces a multi-byte delimiter, which neither parser supports
_MAX_COLUMNS = 10_000


@dataclass(frozen=True)
class CsvDialect:
    delimiter: str
    separator: str  # the single-byte character that the parsers split at
    header: list[str]
    column_indices: dict[str, int]  # by source name
    single_line_indices: set[int]  # `column_indices` without the title and the text

    @cached_property
    def _min_field_count(self) -> int:
        """The length of the header, without trailing blank names."""
        return max(index for index, name in enumerate(self.header) if name.strip()) + 1

    def is_blank_or_header(self, fields: list[str]) -> bool:
        if not "".join(fields).strip():
            return True
        normalize = normalize_column_name
        return self.header[0] in fields[0] and list(map(normalize, fields)) == list(map(normalize, self.header))

    def find_width_error(self, fields: list[str]) -> str | None:
        if len(fields) < self._min_field_count:
            return "it has fewer fields than the header"
        return "it has more fields than the header" if "".join(fields[len(self.header) :]).strip() else None


def read_csv(reader: LineReader, schema: SourceSchema) -> Iterator[RawBatch]:
    csv.field_size_limit(2**31 - 1)  # the csv module has no per-reader limit; `line_characters` bounds a row instead
    dialect, max_length = _read_header(reader, schema), schema.limits.line_characters
    for first_line, block in reader.iter_blocks():
        text = block.replace(dialect.delimiter, dialect.separator)
        batch = _parse_well_formed(text, first_line, dialect)
        batch = batch or _LenientCsvParser(text, first_line, reader, dialect, max_length).parse_batch()
        if dialect.separator != dialect.delimiter:
            for name, column in batch.columns.items():
                batch.columns[name] = pc.replace_substring(column, dialect.separator, dialect.delimiter)
        yield batch


def _read_header(reader: LineReader, schema: SourceSchema) -> CsvDialect:
    """Consume the lines up to the header: the first that has the required columns under a candidate delimiter."""
    source = schema.source
    candidates = [
        (line_count, delimiter, _split_line(line, delimiter)[:_MAX_COLUMNS])
        for line_count, line in enumerate(reader.peek_lines(), start=1)
        for delimiter in ([source.delimiter] if source.delimiter else _DEFAULT_DELIMITERS)
    ]
    if header := source.header:
        delimiters = [delimiter for _, delimiter, fields in candidates if len(fields) == len(header)]
        if not delimiters:
            raise FileRejectedError(
                f"its rows do not have the {len(header)} fields of `header`. Check that and `delimiter`."
            )
        delimiter = max(delimiters, key=delimiters.count)
    else:
        complete = (candidate for candidate in candidates if not schema.find_missing_columns(candidate[2]))
        best = next(complete, None) or max(candidates, key=lambda candidate: len(schema.find_columns(candidate[2])))
        line_count, delimiter, header = best
        reader.skip_lines(line_count)
    indices, multiline = schema.match_columns(header), (schema.get_source_name("title"), schema.get_source_name("text"))
    single_line_indices = {index for name, index in indices.items() if name not in multiline}
    return CsvDialect(delimiter, _get_separator(delimiter), header, indices, single_line_indices)


def _split_line(line: str, delimiter: str) -> list[str]:
    separator = _get_separator(delimiter)
    return next(csv.reader([line.replace(delimiter, separator)], delimiter=separator, skipinitialspace=True))


def _get_separator(delimiter: str) -> str:
    return delimiter if len(delimiter.encode()) == 1 else _SUBSTITUTE_DELIMITER


def _has_well_formed_quotes(content: pa.Buffer, separator: str) -> bool:
    """Return whether every quoted field ends on its own line, directly before a separator."""
    escaped = f"\\x{ord(separator):02x}"
    field = f'(?:"(?:[^"\\n]|"")*"|[ ]*(?:[^ "\\n{escaped}][^\\n{escaped}]*)?)'
    array = pa.Array.from_buffers(pa.binary(), 1, [None, pa.py_buffer(np.array([0, len(content)], "i4")), content])
    return pc.match_substring_regex(array, f"^(?:{field}[{escaped}\\n])*$")[0].as_py()


def _parse_well_formed(text: str, first_line: int, dialect: CsvDialect) -> RawBatch | None:
    """Parse `text` with Arrow. Returns None unless each line is one row, on which both parsers would agree."""
    content = pa.py_buffer(text.encode())
    if '"' in text and not _has_well_formed_quotes(content, dialect.separator):
        return None
    skipped_offsets, malformed_rows = [], []

    def handle_ragged_row(row: pyarrow.csv.InvalidRow) -> str:
        fields = _split_line(row.text, dialect.separator)
        if not dialect.is_blank_or_header(fields):
            if not (reason := dialect.find_width_error(fields)) or (dialect.separator == "\t" and '"' in row.text):
                return "error"  # the lenient parser may accept it
            malformed_rows.append((first_line + row.number - 1, reason))
        skipped_offsets.append(row.number - 1)
        return "skip"

    column_names = list(map(str, range(len(dialect.header))))
    column_types = {str(index): pa.string() for index in dialect.column_indices.values()}
    try:
        table = pyarrow.csv.read_csv(
            pa.BufferReader(content),
            pyarrow.csv.ReadOptions(use_threads=False, block_size=len(content) + 1, column_names=column_names),
            pyarrow.csv.ParseOptions(
                delimiter=dialect.separator, ignore_empty_lines=False, invalid_row_handler=handle_ragged_row
            ),
            pyarrow.csv.ConvertOptions(check_utf8=False, column_types=column_types, include_columns=list(column_types)),
        )
    except pa.ArrowInvalid:
        return None
    offsets = np.delete(np.arange(len(table) + len(skipped_offsets)), skipped_offsets)
    columns = {name: _to_array(table[str(index)]) for name, index in dialect.column_indices.items()}
    if len(indices := _find_possible_non_data_rows(columns, dialect)):
        lines = text.split("\n")
        is_data = np.ones(len(table), bool)
        is_data[indices] = [
            not dialect.is_blank_or_header(_split_line(lines[offset], dialect.separator)) for offset in offsets[indices]
        ]
        columns, offsets = {name: column.filter(is_data) for name, column in columns.items()}, offsets[is_data]
    return RawBatch(columns, first_line + offsets, malformed_rows)


def _to_array(column: pa.ChunkedArray) -> pa.Array:
    return column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()  # which copies even a single chunk


def _find_possible_non_data_rows(columns: dict[str, pa.Array], dialect: CsvDialect) -> np.ndarray:
    """Return the indices of the rows that may be blank or repeat the header, going by their first column."""
    name, index = next(iter(dialect.column_indices.items()))
    column, heading = columns[name], dialect.header[index].strip()
    if may_have_spaces(column):
        column = pc.utf8_trim(column, " \t\xa0\ufeff")  # each of several concatenated files has a byte-order mark
    return np.flatnonzero((pc.binary_length(column).to_numpy() == 0) | to_mask(pc.equal(column, heading)))


class _LenientCsvParser:
    """Parses a block that has quoted line breaks or unbalanced quotes, so that a malformed row affects no other."""

    def __init__(self, text: str, first_line: int, reader: LineReader, dialect: CsvDialect, max_length: int) -> None:
        self._lines = text.split("\n")[:-1]
        self._first_line, self._reader, self._dialect = first_line, reader, dialect
        self._separator, self._width = dialect.separator, len(dialect.header)
        self._max_length, self._lookahead_length = max_length, 0

    def parse_batch(self) -> RawBatch:
        rows, line_numbers, malformed_rows = [], [], []
        index, end = 0, len(self._lines)
        while index < end:
            line, line_number = self._lines[index], self._first_line + index
            fields, line_count = self._parse_quoted_row(index) if '"' in line else (line.split(self._separator), 1)
            index += line_count
            if fields is None:
                malformed_rows.append((line_number, "a quote is never closed"))
            elif self._dialect.is_blank_or_header(fields):
                continue
            elif reason := self._dialect.find_width_error(fields):
                malformed_rows.append((line_number, reason))
            else:
                rows.append(fields)
                line_numbers.append(line_number)
        self._reader.push_back(self._lines[index:])
        indices = self._dialect.column_indices
        columns = {name: pa.array([row[column] for row in rows], pa.string()) for name, column in indices.items()}
        return RawBatch(columns, np.array(line_numbers, np.int64), malformed_rows)

    def _parse_quoted_row(self, index: int) -> tuple[list[str] | None, int]:
        """Return the fields of the row at line `index`, or None for an unclosed quote, and its line count."""
        separator, line = self._separator, self._lines[index]
        reader = csv.reader(self._iter_lines(index), delimiter=separator, strict=True, skipinitialspace=True)
        fields = None
        with suppress(csv.Error):
            fields = next(reader)
        lines = self._lines[index : index + reader.line_num]
        joins_rows = len(lines) > 1 and self._has_stray_quotes(fields or [], lines)
        if fields and len(fields) == self._width and not joins_rows:
            return fields, len(lines)
        raw_fields = line.split(separator)
        if separator == "\t" and len(raw_fields) == self._width:  # many TSV writers never quote
            return raw_fields, 1
        if fields and not joins_rows and (len(lines) == 1 or not "".join(fields[self._width :] or "-").strip()):
            return fields, len(lines)
        if line.count('"') % 2:
            return None, 1
        return [*map(_strip_quotes, raw_fields)] if len(raw_fields) == self._width else _split_line(line, separator), 1

    def _has_stray_quotes(self, fields: list[str], lines: list[str]) -> bool:
        """Return whether two stray quotes have joined whole rows. In a CSV's title or text, commas are no evidence."""
        multiline_indices = {index for index, field in enumerate(fields) if "\n" in field}
        if self._separator != "\t" and not multiline_indices & self._dialect.single_line_indices:
            return False
        return all(line.count(self._separator) == self._width - 1 for line in lines if line)

    def _iter_lines(self, start: int) -> Iterator[str]:
        """Yield the lines from index `start`, beyond the block if necessary, up to the maximum length of a row."""
        index, length = start, 0
        while length <= self._max_length:
            if index == len(self._lines):
                if not (line := self._reader.read_line()):
                    return
                self._lines.append(line[:-1].replace(self._dialect.delimiter, self._separator))
            length += len(self._lines[index]) + 1
            self._lookahead_length += len(self._lines[index]) + 1 if index > start else 0
            if self._lookahead_length > 10 * max(self._max_length, 1 << 20):
                line_number = self._first_line + start
                raise FileRejectedError(f"it has many quotes that are never closed, from about line {line_number:,}.")
            yield self._lines[index] + "\n"
            index += 1


def _strip_quotes(field: str) -> str:
    """Remove the outer quotes of a field whose writer did not escape the quotes inside it."""
    stripped = field.strip()
    return stripped[1:-1] if len(stripped) > 1 and stripped[0] == stripped[-1] == '"' else field
