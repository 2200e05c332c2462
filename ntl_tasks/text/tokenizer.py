"""A hashing tokenizer for text in any script."""

import sys
import unicodedata
from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ntl_tasks.common.arrays import BoolArray, HashArray, IntArray, StringArray
from ntl_tasks.common.hashing import mix_hash
from ntl_tasks.common.jit import jit_compile

_SEPARATOR, _MARK, _LETTER, _DIGIT, _UNSPACED = range(5)  # character classes
# Prefixes of the Unicode character names of scripts that do not separate words by spaces.
_UNSPACED_SCRIPTS = ("CJK", "IDEOGRAPHIC", "HIRAGANA", "KATAKANA", "HANGUL", "THAI", "LAO", "KHMER", "MYANMAR")


class Tokens(NamedTuple):
    """Text t has the tokens indptr[t]:indptr[t + 1]. In a script without spaces, each character is a token."""

    indptr: IntArray
    hashes: HashArray
    has_digit: BoolArray
    is_continuation: BoolArray  # such a character directly after another


def tokenize_texts(values: StringArray) -> Tokens:
    """Split `values` into hashed tokens, after NFKC normalization and case folding. Punctuation is dropped."""
    normalized = [unicodedata.normalize("NFKC", text).casefold() if text else "" for text in values.to_pylist()]
    ends = np.cumsum(np.fromiter(map(len, normalized), np.int64, len(normalized)))
    code_points = np.frombuffer("".join(normalized).encode("utf-32-le"), np.uint32)
    classes = np.zeros(sys.maxunicode + 1, np.uint8)
    classes[code_points] = 1
    distinct = np.flatnonzero(classes)
    classes[distinct] = [_classify_character(chr(code_point)) for code_point in distinct.tolist()]
    return _split_tokens(code_points, ends, classes)


@jit_compile
def hash_bigram(first: np.uint64, second: np.uint64) -> np.uint64:
    return mix_hash(mix_hash(first) + second)


@cache
def _classify_character(character: str) -> int:
    category = unicodedata.category(character)[0]
    if category == "L":
        return _UNSPACED if unicodedata.name(character, "").startswith(_UNSPACED_SCRIPTS) else _LETTER
    return {"M": _MARK, "N": _DIGIT}.get(category, _SEPARATOR)


@jit_compile
def _split_tokens(code_points: NDArray[np.uint32], ends: IntArray, classes: NDArray[np.uint8]) -> Tokens:
    indptr, hashes = np.zeros(len(ends) + 1, np.int64), np.empty(len(code_points), np.uint64)
    has_digit, is_continuation = np.zeros(len(code_points), np.bool_), np.zeros(len(code_points), np.bool_)
    token, start = -1, 0
    for text, end in enumerate(ends):
        previous, state = _SEPARATOR, np.uint64(0)
        for code_point in code_points[start:end]:
            current = classes[code_point]
            if current == _SEPARATOR or (current == _MARK and previous == _SEPARATOR):
                previous = _SEPARATOR
                continue
            if current != _MARK:  # a combining mark belongs to the preceding character
                if current == _UNSPACED or previous in (_SEPARATOR, _UNSPACED):
                    token, state = token + 1, np.uint64(0)
                    is_continuation[token] = previous == _UNSPACED and current == _UNSPACED
                has_digit[token] |= current == _DIGIT
                previous = current
            state = hashes[token] = mix_hash(state + np.uint64(code_point))
        indptr[text + 1], start = token + 1, end
    count = token + 1
    return Tokens(indptr, hashes[:count].copy(), has_digit[:count].copy(), is_continuation[:count].copy())
