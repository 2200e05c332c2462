"""Block-wise thread pools, and the BLAS thread limit that keeps results independent of the core count."""

import os
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager

import numba
import scipy.linalg  # noqa: F401  loads SciPy's own BLAS, so that the controller finds it
from threadpoolctl import ThreadpoolController


class _BlasThreadLimit:
    """A reference-counted limit. It is process-wide, so threads that each set and restored it would race."""

    def __init__(self) -> None:
        self._controller = ThreadpoolController()  # scanning the loaded libraries takes milliseconds
        self._lock, self._holder_count, self._active_limit = threading.Lock(), 0, ExitStack()

    @contextmanager
    def hold(self) -> Iterator[None]:
        """Limit BLAS to one thread. Only the first holder sets the limit, and only the last restores it."""
        with self._lock:
            if self._holder_count == 0:
                self._active_limit.enter_context(self._controller.limit(limits=1, user_api="blas"))
            self._holder_count += 1
        try:
            yield
        finally:
            with self._lock:
                self._holder_count -= 1
                if self._holder_count == 0:
                    self._active_limit.close()


limit_blas_threads = _BlasThreadLimit().hold


def get_thread_count() -> int:
    """Return NUMBA_NUM_THREADS, which defaults to the number of cores that this process may use."""
    return int(os.environ.get("NUMBA_NUM_THREADS") or numba.config.NUMBA_DEFAULT_NUM_THREADS)


def map_blocks[T](function: Callable[[slice], T], count: int, block_size: int, thread_count: int = 0) -> list[T]:
    """Call `function` on consecutive slices of range(count), by default in one thread per core. Keeps their order."""
    blocks = [slice(start, min(start + block_size, count)) for start in range(0, count, block_size)]
    if len(blocks) < 2:
        return [function(block) for block in blocks]
    with limit_blas_threads(), ThreadPoolExecutor(thread_count or get_thread_count()) as executor:
        return list(executor.map(function, blocks))
