import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from ntl_tasks.common.parallel import limit_blas_threads, map_blocks


def get_blas_thread_counts():
    return {library["num_threads"] for library in threadpool_info() if library["user_api"] == "blas"}


@pytest.fixture(autouse=True)
def two_blas_threads():
    with threadpool_limits(2):
        yield


def test_blas_limit_lasts_until_the_last_of_two_overlapping_holders_exits():
    first, second = limit_blas_threads(), limit_blas_threads()
    first.__enter__()
    with second:
        first.__exit__(None, None, None)
        assert get_blas_thread_counts() == {1}
    assert get_blas_thread_counts() == {2}


def test_blas_limit_is_restored_after_an_exception():
    with pytest.raises(ZeroDivisionError):
        map_blocks(lambda block: 1 / block.start, 4, 1)
    assert get_blas_thread_counts() == {2}


def test_map_blocks_returns_results_in_order_under_the_blas_limit():
    results = map_blocks(lambda block: (block.start, block.stop, get_blas_thread_counts()), 5, 2)
    assert results == [(0, 2, {1}), (2, 4, {1}), (4, 5, {1})]
