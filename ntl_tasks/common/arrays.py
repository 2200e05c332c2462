"""Array type aliases and constructors."""

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

type IndexArray = NDArray[np.int32]  # indices into another array, never ids
type IntArray = NDArray[np.integer]
type TimestampArray = NDArray[np.int64]  # microseconds since the Unix epoch
type HashArray = NDArray[np.uint64]
type FloatArray = NDArray[np.floating]
type BoolArray = NDArray[np.bool_]
type StringArray = pa.LargeStringArray


def find_indices(mask: BoolArray) -> IndexArray:
    """Return the int32 indices at which `mask` is true."""
    return np.flatnonzero(mask).astype(np.int32)


def broadcast_scalar(value: float, count: int) -> FloatArray:
    """Return a read-only float32 array of length `count` that takes the memory of one value."""
    return np.broadcast_to(np.float32(value), count)


def to_string_array(values: object) -> StringArray:
    """Convert a sequence or an Arrow column of strings to one contiguous Arrow array."""
    if isinstance(values, pa.ChunkedArray):
        return values.cast(pa.large_string()).combine_chunks()
    return pa.array(values, pa.large_string())
