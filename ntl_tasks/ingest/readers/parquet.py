"""Parquet, with dotted paths into structs. The row number is reported as the line number."""

from collections.abc import Callable, Iterator
from typing import IO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet

from ntl_tasks.ingest.source_schema import UNREADABLE, FileRejectedError, RawBatch, SourceSchema

_MAX_BATCH_ROWS = 1 << 16
_BATCH_BYTES = 16 << 20
_MIN_ROW_BYTES = 8  # counted against the decompression limit even for an empty row


def read_parquet(file: IO[bytes], schema: SourceSchema, add_bytes: Callable[[int], None]) -> Iterator[RawBatch]:
    """Yield the rows of `file`. `add_bytes` receives the decoded size of each part before that part is decoded."""
    try:
        metadata = pyarrow.parquet.read_metadata(file)
        descriptors = [metadata.schema.column(index) for index in range(metadata.num_columns)]
        indices = schema.match_columns([descriptor.path for descriptor in descriptors])
        paths = {name: descriptors[index].path for name, index in indices.items()}
        utc_names = [name for name, index in indices.items() if descriptors[index].physical_type == "INT96"]
        leaves = list(dict.fromkeys(paths.values()))
        groups = [metadata.row_group(index) for index in range(metadata.num_row_groups)]
        sizes = [group.total_byte_size for group in groups]  # reading a corrupt column's own size aborts the process
        add_bytes(max(sum(sizes), metadata.num_rows * _MIN_ROW_BYTES))
        # Strings stay dictionary-encoded until their size is known: a small file can repeat a long one a million times.
        reader = pyarrow.parquet.ParquetFile(
            file, read_dictionary=leaves, coerce_int96_timestamp_unit="us", page_checksum_verification=True
        )
        first_row = 1
        for group_index, size in enumerate(sizes):
            row_count = max(1, min(_MAX_BATCH_ROWS, groups[group_index].num_rows * _BATCH_BYTES // max(size, 1)))
            for batch in reader.iter_batches(row_count, [group_index], leaves, use_threads=False):
                columns = _flatten_columns(pa.Table.from_batches([batch]), paths)
                # INT96, Spark's default timestamp type, is in UTC, but Arrow reads it without a zone.
                columns |= {name: columns[name].cast(pa.timestamp("us", "UTC")) for name in utc_names}
                yield from _decode_batches(columns, first_row, add_bytes)
                first_row += len(batch)
    except MemoryError:
        raise  # Arrow's is also an ArrowException, but does not mean that the file is corrupt
    except pa.ArrowException, OSError:
        raise FileRejectedError("its Parquet container is corrupt or truncated. It will load once complete.") from None


def _flatten_columns(table: pa.Table, paths: dict[str, str]) -> dict[str, pa.Array]:
    while any(pa.types.is_struct(field.type) for field in table.schema):
        table = table.flatten()
    for name in (name for name, path in paths.items() if path not in table.column_names):
        raise FileRejectedError(f"its column {name} is a list or a map, where a scalar is required.")
    return {name: table[path].combine_chunks() for name, path in paths.items()}


def _decode_batches(columns: dict[str, pa.Array], start: int, add_bytes: Callable[[int], None]) -> Iterator[RawBatch]:
    end_offsets = np.zeros(len(next(iter(columns.values()))), np.int64)
    for column in columns.values():
        if pa.types.is_dictionary(column.type):
            end_offsets += np.cumsum(pc.binary_length(column.dictionary).take(column.indices).fill_null(0).to_numpy())
    add_bytes(int(end_offsets.max(initial=0)))
    for rows in np.split(np.arange(len(end_offsets)), np.flatnonzero(np.diff(end_offsets // _BATCH_BYTES)) + 1):
        if len(rows):
            decoded = {name: _to_string_array(column.slice(rows[0], len(rows))) for name, column in columns.items()}
            yield RawBatch(decoded, start + rows)


def _to_string_array(column: pa.Array) -> pa.Array:
    """Format the values as a CSV file would have them. Timestamps and dates keep their type."""
    if pa.types.is_dictionary(column.type):
        column = column.dictionary_decode()
    if pa.types.is_timestamp(column.type) or pa.types.is_date(column.type):
        return column
    if pa.types.is_floating(column.type):
        # Dataframes turn an integer column with one null into floats, which lose digits above this magnitude.
        max_exact = 2.0 ** (np.finfo(column.type.to_pandas_dtype()).nmant + 1)
        values = column.to_numpy(zero_copy_only=False)
        is_integer = (values == np.floor(values)) & (np.abs(values) <= max_exact)
        integers = pa.array(np.where(is_integer, values, 0).astype(np.int64))
        strings = pc.if_else(is_integer, integers.cast(pa.string()), column.cast(pa.string()))
        if (is_inexact := np.abs(values) > max_exact).any():  # scientific notation is rejected in ids and timestamps
            rounded = [f"{value:.7e}" if np.isfinite(value) else UNREADABLE for value in values[is_inexact]]
            strings = pc.replace_with_mask(strings, is_inexact, pa.array(rounded))
        return pc.if_else(np.isnan(values), None, strings)
    if pa.types.is_decimal(column.type):
        return pc.replace_substring_regex(column.cast(pa.string()), r"\.0+$", "")
    if column.type == pa.uuid():
        return pa.array([value and str(value) for value in column.to_pylist()], pa.string())
    try:
        strings = column.cast(pa.string())
        strings.validate(full=True)
    except pa.ArrowInvalid:
        return pa.array([value and _decode_utf8(value) for value in column.cast(pa.binary()).to_pylist()], pa.string())
    return strings


def _decode_utf8(value: bytes) -> str:
    try:
        return value.decode()
    except UnicodeDecodeError:
        return UNREADABLE
