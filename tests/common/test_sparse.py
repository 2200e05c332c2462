import numpy as np
import pytest
from scipy.sparse import csr_array

from ntl_tasks.common.sparse import compute_column_norms, compute_row_norms, compute_row_sums, get_row_indices


@pytest.mark.parametrize("shape", [(0, 5), (5, 0), (40, 300)])
def test_sums_and_norms_equal_sequential_float64_sums_bit_for_bit(shape):
    rng = np.random.default_rng(0)
    matrix = csr_array((rng.lognormal(0, 8, shape) * (rng.random(shape) < 0.5)).astype(np.float32))
    rows, squares = get_row_indices(matrix), matrix.data.astype(np.float64) ** 2
    assert np.array_equal(compute_row_sums(matrix, matrix.data), np.bincount(rows, matrix.data, shape[0]))
    assert np.array_equal(compute_row_norms(matrix), np.sqrt(np.bincount(rows, squares, shape[0])))
    assert np.array_equal(compute_column_norms(matrix), np.sqrt(np.bincount(matrix.indices, squares, shape[1])))
