"""Stable 64-bit hashes of ids. They break ties between neighbors and between articles, so they must never change."""

import numpy as np
from numpy.typing import NDArray

from ntl_tasks.common.arrays import HashArray, IntArray, StringArray
from ntl_tasks.common.jit import jit_compile


@jit_compile
def mix_hash(value: np.uint64) -> np.uint64:
    """Apply the SplitMix64 finalizer: a bijection in which each input bit flips about half the output bits."""
    value = (value ^ (value >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    value = (value ^ (value >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return value ^ (value >> np.uint64(31))


def hash_strings(values: StringArray) -> HashArray:
    if not len(values):
        return np.empty(0, np.uint64)
    _, offset_buffer, content = values.buffers()
    offsets = np.frombuffer(offset_buffer, np.int64)[values.offset : values.offset + len(values) + 1]
    return _hash_bytes(np.frombuffer(content or b"", np.uint8), offsets)


@jit_compile
def _hash_bytes(content: NDArray[np.uint8], offsets: IntArray) -> HashArray:
    hashes = np.empty(len(offsets) - 1, np.uint64)
    for row in range(len(hashes)):
        state = np.uint64(0x9E3779B97F4A7C15)
        for byte in content[offsets[row] : offsets[row + 1]]:
            state = mix_hash(state + np.uint64(byte))
        hashes[row] = state
    return hashes
