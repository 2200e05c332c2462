"""The numba kernels of affinity. Sums have a fixed order, so a user's scores are independent of the batch."""

from functools import partial
from typing import NamedTuple

import numpy as np

from ntl_tasks.common.arrays import FloatArray, IndexArray, IntArray
from ntl_tasks.common.jit import compile_cached, jit_compile, jit_inline
from ntl_tasks.common.sparse import KernelCsr, get_entry_range

_MIN_LIFT = np.float32(0.05)
_SIMD_WIDTH = 32

type Weights = tuple[KernelCsr, ...]  # for each cross feature, (user_count, row_count)
type Tables = tuple[FloatArray, ...]  # for each cross feature, (row_count, group_count)


class FoldedNetwork(NamedTuple):
    """An affinity network with the terms of the group features precomputed."""

    cross_linear: FloatArray  # (cross_count,), including the prior weights
    group_logits: FloatArray  # (group_count,)
    cross_hidden: FloatArray  # (cross_count, unit_count)
    activity_hidden: FloatArray  # (activity_count, unit_count)
    group_hidden: FloatArray  # (unit_count, group_count), including the bias
    output: FloatArray  # (unit_count,)


def pad_groups(values: FloatArray) -> FloatArray:
    """Repeat the last group up to a multiple of _SIMD_WIDTH, since a scalar remainder loop would double the time."""
    group_count = values.shape[-1]
    return values.astype(np.float32).take(np.arange(group_count + -group_count % _SIMD_WIDTH), axis=-1, mode="clip")


@jit_compile
def _compute_soft_log(lift: np.float32) -> np.float32:
    """Approximate log(lift) by the Box-Cox transform with exponent 1/4, which costs two square roots."""
    return np.float32(4) * np.sqrt(np.sqrt(max(lift, _MIN_LIFT))) - np.float32(4)


@jit_inline
def _fill_log_lifts(weights: Weights, tables: Tables, user: int, log_lifts: FloatArray) -> None:
    """Fill the (cross_count, group_count) `log_lifts` with soft_log(1 + weights[user] @ table)."""
    for feature in range(len(tables)):
        matrix, table = weights[feature], tables[feature]
        is_empty = matrix.indptr[user] == matrix.indptr[user + 1]
        for group in range(log_lifts.shape[1]):
            log_lifts[feature, group] = not is_empty
        for entry in get_entry_range(matrix.indptr, user):
            row, weight = np.uint32(matrix.indices[entry]), matrix.data[entry]
            for group in range(log_lifts.shape[1]):
                log_lifts[feature, group] += weight * table[row, group]
        for group in range(0 if is_empty else log_lifts.shape[1]):
            log_lifts[feature, group] = _compute_soft_log(log_lifts[feature, group])


@jit_compile
def gather_log_lifts(weights: Weights, tables: Tables, group_indices: IntArray) -> FloatArray:
    log_lifts = np.empty((len(tables), tables[0].shape[1]), np.float32)
    result = np.empty((len(group_indices), group_indices.shape[1], len(tables)), np.float32)
    for user in range(len(group_indices)):
        _fill_log_lifts(weights, tables, user, log_lifts)
        for option, group in enumerate(group_indices[user]):
            for feature in range(len(tables)):
                result[user, option, feature] = log_lifts[feature, group]
    return result


@jit_compile
def fill_logits(
    weights: Weights, tables: Tables, activity: FloatArray, users: IntArray, network: FoldedNetwork, logits: FloatArray
) -> None:
    """Run the forward pass for the rows `users` of `logits`. Each row is shifted and clipped to [-30, 0]."""
    group_count = logits.shape[1]
    log_lifts, row = np.empty((len(tables), group_count), np.float32), np.empty(group_count, np.float32)
    for user in users:
        _fill_log_lifts(weights, tables, user, log_lifts)
        for group in range(group_count):
            total = network.group_logits[group]  # activity's linear term is constant in a row, so it cancels
            for feature in range(len(tables)):
                total += network.cross_linear[feature] * log_lifts[feature, group]
            row[group] = total
        for unit, output in enumerate(network.output):
            bias = np.float32(0)
            for feature in range(activity.shape[1]):
                bias += activity[user, feature] * network.activity_hidden[feature, unit]
            for group in range(group_count):
                total = bias + network.group_hidden[unit, group]
                for feature in range(len(tables)):
                    total += network.cross_hidden[feature, unit] * log_lifts[feature, group]
                row[group] += output * max(total, np.float32(0))
        maximum = _find_maximum(row)
        for group in range(group_count):
            logits[user, group] = max(row[group] - maximum, np.float32(-30))


@partial(compile_cached, fastmath={"nnan", "nsz"})  # without NaNs, the maximum can be vectorized
def _find_maximum(values: FloatArray) -> float:
    maximum = values[0]
    for index in range(len(values)):
        maximum = values[index] if values[index] > maximum else maximum
    return maximum


@jit_compile
def normalize_affinity_in_place(affinity: FloatArray, group_share: FloatArray) -> None:
    for row in affinity:
        total = 0.0
        for group in range(len(group_share)):
            total += row[group] * group_share[group]
        row *= np.float32(1 / total)


@jit_compile
def update_reasons(
    weights: KernelCsr,
    table: FloatArray,
    reason_codes: IntArray,
    slopes: FloatArray,
    groups: IndexArray,
    gains: FloatArray,
    codes: IndexArray,
) -> None:
    """Where one cross feature adds more than `gains` to a logit, store its gain and its largest term's reason."""
    for user in range(len(groups)):
        entries = get_entry_range(weights.indptr, user)
        if slopes[user] <= 0 or not len(entries):
            continue
        for rank in range(groups.shape[1]):
            group, lift = np.uint32(groups[user, rank]), np.float32(1)
            for entry in entries:
                lift += weights.data[entry] * table[np.uint32(weights.indices[entry]), group]
            gain = slopes[user] * _compute_soft_log(lift)
            if gain > gains[user, rank]:
                gains[user, rank], max_term = gain, np.float32(0)
                for entry in entries:
                    term = weights.data[entry] * table[weights.indices[entry], group]
                    if term > max_term:
                        max_term, codes[user, rank] = term, reason_codes[weights.indices[entry]]
