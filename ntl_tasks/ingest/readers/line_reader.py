"""Reads a text file in blocks of whole lines, tracking line numbers."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import NoReturn, TextIO

import numpy as np

from ntl_tasks.config.sources import LimitSettings
from ntl_tasks.ingest.source_schema import FileRejectedError

_BLOCK_CHARACTERS = 2 << 20
_PEEKED_LINES = 100
_OBJECT_START = re.compile(r"[\s,]*(?=\{)")


def count_json_objects(line: str, max_count: int) -> int:
    """Count the whole JSON objects that `line` starts with, up to `max_count`."""
    object_count, end = 0, 0
    with suppress(ValueError, RecursionError):
        while object_count < max_count and (start := _OBJECT_START.match(line, end)):
            _, end = json.JSONDecoder().raw_decode(line, start.end())
            object_count += 1
    return object_count


def reject_concatenated_objects(line_number: int) -> NoReturn:
    raise FileRejectedError(
        f"line {line_number:,} holds concatenated JSON objects without line ends between them, as Firehose writes by "
        "default. Export it as JSON Lines, one object per line; in Firehose, enable the newline delimiter."
    )


class LineReader:
    """Normalizes every line end to \\n, and skips leading blank lines. `line_number` is the next line's, from 1."""

    def __init__(self, text: TextIO, limits: LimitSettings) -> None:
        self._text, self._max_length = text, limits.line_characters
        self.line_number, self._buffer = 1, ""
        while not self._buffer and (block := self._fill_block()):
            blank_lines = re.match(r"(?:\s*\n)?", block)[0]  # type: ignore[index]
            self.line_number += blank_lines.count("\n")
            self._buffer = block[len(blank_lines) :]

    def peek_lines(self) -> list[str]:
        """Return the first lines without consuming them. Valid only before `iter_blocks`."""
        return self._buffer.split("\n", _PEEKED_LINES)[:-1]

    def skip_lines(self, count: int) -> None:
        """Consume `count` of the lines that `peek_lines` returned."""
        self._buffer = self._buffer.split("\n", count)[-1]
        self.line_number += count

    def iter_blocks(self) -> Iterator[tuple[int, str]]:
        """Yield the first line number and the text of each block that is not blank."""
        while block := self._fill_block(self._buffer):
            first_line, self._buffer = self.line_number, ""
            # NumPy counts faster than str.count.
            self.line_number += int(np.count_nonzero(np.frombuffer(block.encode(), np.uint8) == ord("\n")))
            if not block.isspace():
                yield first_line, block

    def read_line(self) -> str:
        line = self._read_to_line_end("")
        self.line_number += bool(line)
        return line

    def push_back(self, lines: list[str]) -> None:
        """Make `lines`, the last ones read, the start of the next block."""
        self._buffer = "".join(f"{line}\n" for line in lines)
        self.line_number -= len(lines)

    def _fill_block(self, prefix: str = "") -> str:
        capacity = min(_BLOCK_CHARACTERS, self._max_length) - len(prefix)
        return self._read_to_line_end(prefix + self._text.read(max(capacity, 0)))

    def _read_to_line_end(self, block: str) -> str:
        partial_line = block[block.rfind("\n") + 1 :]
        capacity = self._max_length - len(partial_line)
        remainder = self._text.readline(capacity + 1)
        if len(remainder.removesuffix("\n")) > capacity:
            line_number = self.line_number + block.count("\n")
            if count_json_objects(partial_line + remainder, max_count=2) > 1:
                reject_concatenated_objects(line_number)
            raise FileRejectedError(
                f"line {line_number:,} is over {self._max_length:,} characters long. "
                "If that is expected, raise `line_characters` in [limits]."
            )
        block += remainder
        return block if not block or block.endswith("\n") else block + "\n"
