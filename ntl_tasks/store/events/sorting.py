"""Sorting and grouping by integer keys."""

import numpy as np


def get_sort_order(primary_key: np.ndarray, *tie_break_keys: np.ndarray) -> np.ndarray:
    """Return the lexicographic sort order. Only rows that tie on `primary_key` go through the slow `np.lexsort`."""
    order = _get_integer_sort_order(primary_key)
    equals_next = np.diff(primary_key.take(order)) == 0
    if tie_break_keys and equals_next.any():
        is_tied = np.append(equals_next, False) | np.append(False, equals_next)
        rows = order[is_tied]
        order[is_tied] = rows[np.lexsort([key[rows] for key in (*reversed(tie_break_keys), primary_key)])]
    return order


def _get_integer_sort_order(values: np.ndarray) -> np.ndarray:
    """`np.sort` is far faster than `np.argsort`, so pack each row index into the value's low bits where it fits."""
    row_bits = len(values).bit_length()
    if values.min(initial=0) < 0 or values.max(initial=0) >> 63 - row_bits:
        return np.argsort(values)
    return np.sort(values.astype(np.int64, copy=False) << row_bits | np.arange(len(values))) & (1 << row_bits) - 1


def mark_run_starts(*sorted_keys: np.ndarray) -> np.ndarray:
    """Mark the rows in which any key differs from the previous row."""
    is_start = np.zeros(len(sorted_keys[0]), bool)
    is_start[:1] = True
    for key in sorted_keys:
        is_start[1:] |= key[1:] != key[:-1]
    return is_start
