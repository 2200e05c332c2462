"""Random indices and timestamps, and their text in the CSV files."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.random import Generator

from ntl_tasks.common.arrays import FloatArray, IntArray, TimestampArray

# The relative weight of each local hour, from midnight.
READING_HOURS = np.array([3, 2, 1, 1, 1, 2, 5, 9, 11, 9, 8, 8, 11, 10, 8, 7, 8, 9, 10, 11, 12, 11, 8, 5])


def sample_indices(rng: Generator, weights: FloatArray | IntArray, size: int | tuple[int, ...]) -> IntArray:
    return rng.choice(len(weights), size, p=weights / weights.sum())


def sample_timestamps(rng: Generator, hour_weights: IntArray, day: tuple[int, int], count: int) -> TimestampArray:
    """Sample from the half-open interval `day`."""
    day_fraction = (sample_indices(rng, hour_weights, count) + rng.random(count)) / len(hour_weights)
    return day[0] + (day_fraction * (day[1] - day[0] - 1)).astype(np.int64)


def format_ids(prefix: str, indices: IntArray) -> pa.Array:
    return pc.binary_join_element_wise(prefix, pa.array(indices + 1).cast(pa.string()), "")


def format_timestamps(timestamps: TimestampArray) -> pa.Array:
    seconds = pa.array(timestamps // 1_000_000, pa.timestamp("s"))
    return pc.binary_join_element_wise(seconds.cast(pa.string()), "Z", "")
