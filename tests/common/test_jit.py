"""Invalidation of the kernel cache, tested on a copy of the package."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import ntl_tasks

CALLEE = "from ntl_tasks.common.jit import jit_compile\n@jit_compile\ndef get_value():\n    return {}\n"
CALLER = """\
from ntl_tasks.common.jit import jit_compile
from ntl_tasks.common.callee import get_value
@jit_compile
def call():
    return get_value()
"""


@pytest.fixture
def module_directory(tmp_path):
    ignored = shutil.ignore_patterns("__pycache__")
    directory = shutil.copytree(Path(ntl_tasks.__file__).parent, tmp_path / "ntl_tasks", ignore=ignored) / "common"
    (directory / "callee.py").write_text(CALLEE.format(1))
    (directory / "caller.py").write_text(CALLER)
    return directory


def run_caller(module_directory, **variables):
    """Return the kernel's result and its number of cache hits."""
    script = "from ntl_tasks.common.caller import call; print(call(), len(call.stats.cache_hits))"
    environment = {name: value for name, value in os.environ.items() if name != "NUMBA_CACHE_DIR"} | variables
    command = [sys.executable, "-B", "-c", script]
    output = subprocess.check_output(command, cwd=module_directory.parents[1], env=environment, text=True)
    return tuple(map(int, output.split()))


def test_change_to_a_function_in_another_file_recompiles_its_caller(module_directory):
    assert [run_caller(module_directory), run_caller(module_directory)] == [(1, 0), (1, 1)]
    (module_directory / "callee.py").write_text(CALLEE.format(2))
    assert run_caller(module_directory) == (2, 0)


def test_kernels_run_when_no_cache_directory_is_writable(module_directory):
    blocker = module_directory / "__pycache__"  # unlike permissions, a file at the directory's path also blocks root
    blocker.touch()
    assert run_caller(module_directory, HOME=str(blocker), XDG_CACHE_HOME=str(blocker)) == (1, 0)
