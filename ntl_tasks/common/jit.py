"""Decorators that compile numba kernels, with an on-disk cache keyed by all the source that a kernel can inline.

numba's own key covers only the kernel's file, so after an upgrade it would run stale code inlined from another file.
"""

import hashlib
import re
from collections.abc import Callable
from contextlib import suppress
from functools import cache, partial
from pathlib import Path
from typing import Any, cast

import numba
from numba.core.caching import FunctionCache, IndexDataCacheFile

_PACKAGE_PARENT = Path(__file__).parents[2]
_IMPORT_PATTERN = re.compile(r"^(?:from|import) (ntl_tasks(?:\.\w+)*)", re.MULTILINE)


def compile_cached(function: Callable[..., Any], **options: Any) -> Any:
    """Like `numba.njit(cache=True, nogil=True, **options)`. Without a writable cache, each process compiles."""
    dispatcher = numba.njit(nogil=True, **options)(function)
    with suppress(RuntimeError):  # numba found no writable directory
        dispatcher._cache = _KernelCache(function)
    return dispatcher


def jit_compile[Function: Callable[..., object]](function: Function) -> Function:
    """Compile a kernel once per installation. It releases the GIL, and divides by zero as NumPy does."""
    return cast(Function, compile_cached(function, error_model="numpy"))


# For the parts of an inner loop. They cannot allocate, since they omit reference counts, which double ranking time.
jit_inline = partial(compile_cached, error_model="numpy", forceinline=True, _nrt=False)


class _KernelCache(FunctionCache):
    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        digest = _hash_with_imports(Path(function.__code__.co_filename))
        # The digest is in the file name, since numba unpickles an index, and its types, before it compares stamps.
        self._cache_file = IndexDataCacheFile(self.cache_path, f"{self._impl.filename_base}.{digest}", digest)


@cache
def _hash_with_imports(path: Path) -> str:
    """Hash the module at `path` and every module of this package that it imports, directly or not."""
    pending, sources = [path], {}
    while pending:
        if (current := pending.pop()) not in sources and current.is_file():
            sources[current] = current.read_text(encoding="utf-8")
            modules = _IMPORT_PATTERN.findall(sources[current])
            pending += [_PACKAGE_PARENT.joinpath(*module.split(".")).with_suffix(".py") for module in modules]
    return hashlib.sha256("".join(sources.values()).encode()).hexdigest()[:12]
