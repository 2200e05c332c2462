import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse import csr_array

from ntl_tasks.common.sparse import to_kernel_csr
from ntl_tasks.common.sparse_products import compute_pair_products, multiply_sparse, multiply_to_dense


def make_random_matrices(seed, *shapes):
    """Return matrices with few distinct values, so that sums tie and cancel."""
    rng = np.random.default_rng(seed)
    return [rng.integers(-1, 3, shape) * (rng.random(shape) < 0.4) * 1.0 for shape in shapes]


@given(seed=st.integers(0, 2**32), row_count=st.sampled_from([0, 1, 150]), column_count=st.sampled_from([0, 1, 150]))
def test_sparse_products_equal_dense_products(seed, row_count, column_count):
    left, right, pairs = make_random_matrices(seed, (row_count, 12), (12, column_count), (row_count, column_count))
    expected, actual = left @ right, multiply_sparse(csr_array(left), csr_array(right))
    assert np.array_equal(actual.toarray(), expected)
    assert actual.nnz == np.count_nonzero(expected)
    assert np.array_equal(multiply_to_dense(csr_array(left), to_kernel_csr(csr_array(right.T))), expected)
    assert np.array_equal(
        compute_pair_products(csr_array(left), to_kernel_csr(csr_array(right.T)), csr_array(pairs)),
        expected[pairs != 0],
    )


def test_multiply_sparse_orders_each_row_by_first_use():
    left, right = csr_array([[1, 1, 0], [0, 0, 0], [0, 1, 1]]), csr_array([[0, 0, 1, 1], [1, 0, 1, 0], [0, 1, 0, 0]])
    product = multiply_sparse(left, right)
    assert (product.indptr.tolist(), product.indices.tolist()) == ([0, 3, 3, 6], [2, 3, 0, 0, 2, 1])
    assert product.dtype == np.float64
