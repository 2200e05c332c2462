"""Detects a file's compression, encoding and format from its content, and dispatches to the matching reader."""

import codecs
import gzip
import io
import shutil
import tempfile
import zlib
from collections.abc import Iterator
from typing import IO, Any

from ntl_tasks.config.sources import LimitSettings
from ntl_tasks.ingest.readers.csv import read_csv
from ntl_tasks.ingest.readers.json_lines import read_json_lines
from ntl_tasks.ingest.readers.line_reader import LineReader
from ntl_tasks.ingest.readers.parquet import read_parquet
from ntl_tasks.ingest.source_schema import UNREADABLE, FileRejectedError, RawBatch, SourceSchema

_ALWAYS_ALLOWED_BYTES = 128 << 20  # so that the compression ratio does not count against small files
_UNSUPPORTED_FORMATS = {
    b"PK\x03\x04": "a ZIP archive or a spreadsheet",
    b"\x28\xb5\x2f\xfd": "compressed with Zstandard",
    b"\xfd7zXZ": "compressed with xz",
    b"BZh9": "compressed with bzip2",
    b"Obj\x01": "Avro",
    b"\x1f\x8b": "gzipped twice",
}


def read_batches(file: IO[bytes], size: int, schema: SourceSchema) -> Iterator[RawBatch]:
    """Yield the rows of `file`, which is `size` bytes long. Raises FileRejectedError."""
    is_gzipped = file.read(2) == b"\x1f\x8b"
    file.seek(0)
    limit = DecompressionLimit(size, schema.limits)
    stream = io.BufferedReader(_CountingReader(gzip.GzipFile(fileobj=file, mode="rb") if is_gzipped else file, limit))
    try:
        prefix = stream.peek(8)
        if not prefix.startswith(b"PAR1"):
            yield from _read_text(stream, prefix, schema)
        elif is_gzipped:
            with tempfile.TemporaryFile() as decompressed:
                shutil.copyfileobj(stream, decompressed)
                yield from read_parquet(decompressed, schema, DecompressionLimit(size, schema.limits).add_bytes)
        else:
            yield from read_parquet(file, schema, limit.add_bytes)
    except gzip.BadGzipFile, zlib.error, EOFError:
        raise FileRejectedError("its gzip container is corrupt or truncated. It will load once complete.") from None
    except UnicodeError:
        raise FileRejectedError(
            f"it is not {schema.source.encoding or 'UTF-8'}. Set `encoding` in [sources.{schema.name}], "
            'such as "cp1252" or "latin-1"; with "utf-8", only the rows that have invalid bytes are rejected.'
        ) from None


def _read_text(stream: IO[bytes], prefix: bytes, schema: SourceSchema) -> Iterator[RawBatch]:
    for description in (text for magic, text in _UNSUPPORTED_FORMATS.items() if prefix.startswith(magic)):
        raise FileRejectedError(f"it is {description}. Export it as CSV, TSV, JSON Lines or Parquet, plain or gzipped.")
    encoding, errors = schema.source.encoding or "utf-8", "strict"
    if prefix.startswith((codecs.BOM_UTF8, codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        encoding = "utf-8-sig" if prefix.startswith(codecs.BOM_UTF8) else "utf-16"
    if schema.source.encoding:  # not the built-in "replace", since its U+FFFD also occurs in valid text
        codecs.register_error(errors := "ntl_unreadable", lambda error: (UNREADABLE, error.end))
    reader = LineReader(io.TextIOWrapper(stream, encoding, errors), schema.limits)
    lines = reader.peek_lines()
    first_line = next(filter(None, map(str.strip, lines)), "")
    if first_line == "[" or first_line.startswith("[{"):
        raise FileRejectedError("it is one JSON array. Export it as JSON Lines, one object per line.")
    if first_line:
        is_json = any(line.lstrip().startswith(('{"', '{ "')) for line in lines[:3]) or first_line in ("{", "{}")
        yield from (read_json_lines if is_json else read_csv)(reader, schema)


class DecompressionLimit:
    """Rejects a file once its decompressed size exceeds `limits.file_gigabytes` or `limits.compression_ratio`."""

    def __init__(self, file_size: int, limits: LimitSettings) -> None:
        self._byte_count, self._file_size, self._limits = 0, file_size, limits

    def add_bytes(self, count: int) -> None:
        self._byte_count += count
        if self._byte_count > self._limits.file_gigabytes * 1e9:
            raise FileRejectedError(
                f"it holds over {self._limits.file_gigabytes:g} GB. Split it, or raise `file_gigabytes` in [limits]."
            )
        if self._byte_count > max(_ALWAYS_ALLOWED_BYTES, self._file_size * self._limits.compression_ratio):
            raise FileRejectedError(
                f"it decompresses to over {self._limits.compression_ratio} times its size. "
                "If that is expected, raise `compression_ratio` in [limits]."
            )


class _CountingReader(io.RawIOBase):
    def __init__(self, file: Any, limit: DecompressionLimit) -> None:
        self._file, self._limit = file, limit

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        count: int = self._file.readinto(buffer)
        self._limit.add_bytes(count)
        return count
