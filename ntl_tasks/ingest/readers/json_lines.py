"""JSON Lines, with dotted paths into nested objects."""

import re
from collections.abc import Iterator
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa

from ntl_tasks.ingest.readers.line_reader import LineReader, count_json_objects, reject_concatenated_objects
from ntl_tasks.ingest.source_schema import NULL_LITERALS, UNREADABLE, RawBatch, SourceSchema, normalize_column_name

_EMPTY_OBJECT: dict[str, Any] = {}
# Keeps a number's digits as text, except the ".0" that dataframes append to integers.
_decode = msgspec.json.Decoder(dict, float_hook=lambda digits: re.sub(r"\.0+$", "", digits)).decode
_STRING_OR_NULL_LITERAL = re.compile(rf'("(?:[^"\\]|\\.)*+"?)|{"|".join(NULL_LITERALS)}')
_MAX_CONCATENATED_OBJECTS = 10  # a line with more rejects its file, since one rejected row would hide their loss
_CONCATENATED = "it holds concatenated JSON objects without line ends between them"


def read_json_lines(reader: LineReader, schema: SourceSchema) -> Iterator[RawBatch]:
    for block_index, (first_line, block) in enumerate(reader.iter_blocks()):
        objects, line_numbers, malformed_rows = [], [], []
        for line_number, line in enumerate(block.split("\n"), start=first_line):
            if (row := _decode_line(line.removeprefix("\ufeff"))) is not None:
                objects.append(row)
                line_numbers.append(line_number)
            elif line.strip():
                malformed_rows.append((line_number, _describe_invalid_line(line, line_number)))
        if block_index == 0 and not objects:
            for line_number in (number for number, reason in malformed_rows if reason == _CONCATENATED):
                reject_concatenated_objects(line_number)
        get_values = _ObjectColumn(objects).get_path_values
        columns = {name: _to_string_array(values) for name in schema.source_columns if (values := get_values(name))}
        yield RawBatch(columns, np.array(line_numbers, np.int64), malformed_rows)


def _decode_line(line: str) -> dict[str, Any] | None:
    """Return the object in `line`, or None. A literal such as NaN, which Python's json module writes, is null."""
    try:
        try:
            return _decode(line)
        except msgspec.MsgspecError:
            return _decode(_STRING_OR_NULL_LITERAL.sub(lambda match: match[1] or "null", line))
    except msgspec.MsgspecError, RecursionError:
        return None


def _describe_invalid_line(line: str, line_number: int) -> str:
    """Return the rejection reason of a line that does not decode. Raises FileRejectedError if it has many objects."""
    object_count = count_json_objects(line, max_count=_MAX_CONCATENATED_OBJECTS + 1)
    if object_count > _MAX_CONCATENATED_OBJECTS:
        reject_concatenated_objects(line_number)
    return _CONCATENATED if object_count > 1 else "it is not a whole JSON object"


class _ObjectColumn:
    """The JSON objects at one path, one for each row."""

    def __init__(self, objects: list[dict[str, Any]]) -> None:
        self._objects = objects
        self._keys: set[str] = set().union(*objects)
        self._children: dict[str, _ObjectColumn] = {}

    def get_path_values(self, path: str) -> list[Any] | None:
        """Return each row's value at the dotted `path`, or None if no row has it. A key may itself contain dots."""
        alternatives = []
        for dot in re.finditer(r"\.", path):
            head, tail = path[: dot.start()], path[dot.end() :]
            if head not in self._children:
                values = self._get_key_values(head) or ()
                self._children[head] = _ObjectColumn([v if isinstance(v, dict) else _EMPTY_OBJECT for v in values])
            alternatives.append(self._children[head].get_path_values(tail))
        columns = [values for values in (*alternatives, self._get_key_values(path)) if values]
        if len(columns) < 2:
            return columns[0] if columns else None
        return [next((value for value in row if value is not None), None) for row in zip(*columns, strict=True)]

    def _get_key_values(self, name: str) -> list[Any] | None:
        keys = {key for key in self._keys if normalize_column_name(key) == normalize_column_name(name)}
        if len(keys) < 2:
            return [row.get(key) for key in keys for row in self._objects] or None
        # An exact match has priority even where it is null, so that `_id` is never read as `id`.
        return [
            row[name] if name in row else next((row[key] for key in row if key in keys), None) for row in self._objects
        ]


def _to_string_array(values: list[Any]) -> pa.Array:
    return pa.array([v if type(v) is str or v is None else _format_scalar(v) for v in values], pa.string())


def _format_scalar(value: object) -> str:
    return str(value).lower() if isinstance(value, int) else UNREADABLE
