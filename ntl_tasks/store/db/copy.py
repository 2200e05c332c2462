"""Bulk transfer of rows and columns through PostgreSQL's binary COPY, without a Python object per value."""

import io
import struct
from collections.abc import Callable, Iterable, Sequence
from types import SimpleNamespace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ntl_tasks.store.db.engine import Transaction, load_query

SEPARATOR = "\x1f"  # joins the strings of a column; no stored string contains it
_HEADER = b"PGCOPY\n\xff\r\n\0" + bytes(8)
_TRAILER = b"\xff\xff"
_ELEMENT_OIDS = {pa.int32(): 23, pa.float32(): 700}

type Field = str | int | bytes | None
type Column = pa.Array | pa.ChunkedArray | np.ndarray


def encode_copy(columns: Sequence[Column]) -> bytes:
    """Encode a binary COPY stream. Each column's type must be the table's: int32 for integer, int64 for bigint."""
    # A row is its field count, then each field's length (-1 for NULL) and bytes.
    parts = [pa.scalar(len(columns).to_bytes(2), pa.large_binary())]
    for fields in map(_encode_fields, columns):
        parts += [encode_records(pc.binary_length(fields).fill_null(-1).to_numpy().astype(">i4")), fields]
    rows = _concatenate_fields(*parts)
    return b"".join([_HEADER, rows.buffers()[2][: pc.sum(pc.binary_length(rows)).as_py() or 0], _TRAILER])


def encode_records(values: np.ndarray, byte_counts: np.ndarray | None = None) -> pa.LargeBinaryArray:
    """Split the memory of `values` into byte strings of `byte_counts`, by default one per row."""
    byte_counts = np.full(len(values), values[:1].nbytes) if byte_counts is None else byte_counts
    buffers = np.cumulative_sum(byte_counts, dtype=np.int64, include_initial=True), values.ravel().view(np.uint8)
    return pa.Array.from_buffers(pa.large_binary(), len(byte_counts), [None, *map(pa.py_buffer, buffers)])


def _encode_fields(column: Column) -> pa.LargeBinaryArray:
    array = column.combine_chunks() if isinstance(column, pa.ChunkedArray) else pa.array(column)
    if pa.types.is_large_list(array.type):
        lengths, values = array.value_lengths().fill_null(0).to_numpy(), array.flatten().to_numpy()
        # Dimension count, NULL flag, element type, length and lower bound; then each element's size and bytes.
        headers = np.tile(np.array([1, 0, _ELEMENT_OIDS[array.type.value_type], 0, 1], ">i4"), (len(array), 1))
        headers[:, 3] = lengths
        elements = np.full((len(values), 2), 4, ">i4")
        elements[:, 1] = values.view(np.int32)
        fields = _concatenate_fields(encode_records(headers), encode_records(elements, lengths * 8))
    elif pa.types.is_integer(array.type) or pa.types.is_boolean(array.type):
        values = array.fill_null(pa.scalar(0).cast(array.type)).to_numpy(zero_copy_only=False)
        fields = encode_records(values.astype(values.dtype.newbyteorder(">")))
    else:
        return array.cast(pa.large_binary())
    return pc.if_else(array.is_valid(), fields, None) if array.null_count else fields


def _concatenate_fields(*parts: pa.LargeBinaryArray) -> pa.LargeBinaryArray:
    return pc.binary_join_element_wise(*parts, pa.scalar(b"", pa.large_binary()), null_handling="replace")


def send_copy(transaction: Transaction, query_name: str, stream: bytes) -> None:
    """Run a COPY FROM STDIN (FORMAT binary) on the result of `encode_copy`."""
    transaction.cursor.copy_expert(load_query(query_name), io.BytesIO(stream), 1 << 18)


def copy_columns_in(transaction: Transaction, query_name: str, columns: Sequence[Column]) -> None:
    send_copy(transaction, query_name, encode_copy(columns))


def copy_rows_in(transaction: Transaction, query_name: str, rows: Iterable[tuple[Field, ...]]) -> None:
    """COPY rows whose columns are text, bytea or non-null integer."""
    if columns := list(zip(*rows, strict=True)):
        arrays = [pa.array(c, pa.int32() if isinstance(c[0], int) else pa.large_binary()) for c in columns]
        copy_columns_in(transaction, query_name, arrays)


def copy_rows_out(
    transaction: Transaction, query_name: str, callback: Callable[..., object], **parameters: object
) -> None:
    """Call `callback` with the raw fields of each row of a binary COPY, as it arrives."""

    def parse_message(message: bytes) -> None:  # the server sends one row per message
        row = memoryview(message)[len(_HEADER) if message.startswith(_HEADER) else 0 :]
        fields: list[memoryview | None] = []
        end = 2
        for _ in range(struct.unpack_from(">h", row)[0]):
            (size,) = struct.unpack_from(">i", row, end)
            start, end = end + 4, end + 4 + max(size, 0)
            fields.append(None if size < 0 else row[start:end])
        if fields:
            callback(*fields)

    sink: Any = SimpleNamespace(write=parse_message)
    transaction.cursor.copy_expert(transaction.cursor.mogrify(load_query(query_name), parameters), sink)


def fetch_raw_rows(transaction: Transaction, query_name: str, **parameters: object) -> list[tuple[Any, ...]]:
    rows: list[tuple[Any, ...]] = []
    copy_rows_out(transaction, query_name, lambda *fields: rows.append(fields), **parameters)
    return rows


def decode_integers(packed: memoryview | bytes | None, size: int) -> np.ndarray:
    """Decode an array of big-endian integers of `size` bytes each."""
    return np.frombuffer(packed or b"", f">i{size}").astype(f"i{size}")


def format_array_literal(values: np.ndarray) -> str:
    """Format integers as one parameter, which PostgreSQL parses far faster than ARRAY[…]."""
    return "{" + join_texts(pa.array(values).cast(pa.string()), ",") + "}"


def join_texts(values: pa.Array, separator: str = SEPARATOR) -> str:
    return pc.binary_join(pa.ListArray.from_arrays([0, len(values)], values.cast(pa.string())), separator)[0].as_py()


def split_texts(joined: memoryview | None) -> pa.Array:
    """Split the result of string_agg at SEPARATOR. Empty strings become null."""
    if joined is None:
        return pa.array([], pa.large_string())
    offsets = pa.py_buffer(np.array([0, len(joined)], np.int64))
    values = pc.split_pattern(pa.LargeStringArray.from_buffers(1, offsets, pa.py_buffer(joined)), SEPARATOR).values
    return pc.if_else(pc.equal(pc.binary_length(values), 0), None, values)
