"""Shared by the benchmarks: sample logs, a temporary database, time and memory measurement, and result tables.

Importing this loads none of the numeric stack, which would count toward every contender's memory.
"""

import hashlib
import multiprocessing
import os
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing, contextmanager
from dataclasses import dataclass
from datetime import date
from pathlib import Path
from typing import Any

import psycopg2
from psycopg2 import sql

from ntl_tasks.local.postgres import remove_embedded_postgres, run_embedded_postgres

PRESET_NAMES = ("tiny", "demo", "paper", "sparse")
LAST_DAY = date(2017, 1, 31)  # of every sample here; the paper's test day


@dataclass(frozen=True)
class Measurement:
    seconds: float
    peak_mb: float  # of the contender's largest process; PostgreSQL's own is not counted
    result: Any


def get_benchmark_directory() -> Path:
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    directory = Path(os.environ.get("NTL_BENCH_DIR") or cache / "ntl" / "benchmarks").resolve()
    directory.mkdir(parents=True, exist_ok=True)
    return directory


def prepare_sample(preset_name: str = "paper", scale: float = 1) -> Path:
    """Return the ntl.toml of synthetic logs, which are written once for each version of the generator."""
    from ntl_tasks import synthetic as generator

    code = b"".join(path.read_bytes() for path in sorted(Path(generator.__file__).parent.glob("*.*")))
    directory = get_benchmark_directory() / f"{preset_name}-x{scale:g}-{hashlib.sha256(code).hexdigest()[:8]}"
    if not (directory / "ntl.toml").exists():
        print(f"Writing sample logs to {directory}", file=sys.stderr)
        generator.write_sample(directory, getattr(generator, preset_name.upper()).scale_by(scale), last_day=LAST_DAY)
    return directory / "ntl.toml"


def find_real_data(name: str) -> Path | None:
    """Return the ntl.toml of the data set `name` under NTL_TEST_DATA, or None if that is not set."""
    directory = os.environ.get("NTL_TEST_DATA")
    return Path(directory).resolve() / name / "ntl.toml" if directory else None


@contextmanager
def create_temporary_database() -> Iterator[str]:
    """Yield the URL of an empty database on a new embedded server, which is deleted afterward."""
    with tempfile.TemporaryDirectory(prefix="server-", dir=get_benchmark_directory()) as home:
        try:
            with run_embedded_postgres(Path(home)) as url:
                yield url
        finally:
            remove_embedded_postgres(Path(home))


@contextmanager
def create_temporary_project(settings_path: Path) -> Iterator[dict[str, str]]:
    """Yield the environment variables that give `ntl` `settings_path`, an empty database and an empty home."""
    with (
        create_temporary_database() as url,
        tempfile.TemporaryDirectory(prefix="home-", dir=get_benchmark_directory()) as home,
    ):
        yield {"NTL_CONFIG": str(settings_path), "NTL_DATABASE_URL": url, "NTL_HOME": home}


def fetch_rows(environment: dict[str, str], statement: str, *parameters: object) -> list[tuple[Any, ...]]:
    """Run `statement` on the database of `create_temporary_project`."""
    with closing(psycopg2.connect(environment["NTL_DATABASE_URL"])) as connection, connection.cursor() as cursor:
        cursor.execute(statement, parameters)
        return cursor.fetchall()


def measure_call(
    function: Callable[..., Any], *arguments: Any, setup: Callable[..., tuple[Any, ...]] | None = None, repeats: int = 1
) -> Measurement:
    """Time function(*arguments), or function(*setup(*arguments)), in a new process: the best of `repeats` runs.

    The setup is not timed, but its memory counts. The functions must be importable, and the result picklable.
    """
    _choose_blas_kernel()
    # A process that is forked or spawned from this one would inherit its peak memory; the fork server's do not.
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload([])
    with ProcessPoolExecutor(1, context) as child:
        return child.submit(_measure_in_process, function, arguments, setup, repeats).result()


def measure_ntl(environment: dict[str, str], *arguments: object, repeats: int = 1) -> Measurement:
    """Time the `ntl` command with the variables `environment`. The result is its output."""
    command = [str(Path(sys.executable).with_name("ntl")), *map(str, arguments)]
    return measure_call(_run_command, command, environment, repeats=repeats)


def copy_raw_logs(url: str, directory: Path) -> int:
    """COPY a sample's logs into tables without indexes in the schema `bare`, and return the row count."""
    row_count = 0
    with closing(psycopg2.connect(url)) as connection, connection.cursor() as cursor:
        cursor.execute("""
            CREATE SCHEMA bare;
            CREATE TABLE bare.reads (user_id text, article_id text, read_at timestamptz);
            CREATE TABLE bare.installs (user_id text, app_id text, genre text, installed_at timestamptz);
            CREATE TABLE bare.articles (
                article_id text, category text, subcategory text, title text, published_at timestamptz
            )""")
        connection.commit()
        for path in sorted(directory.glob("*/*.csv")):
            table = sql.Identifier("bare", path.parent.name)
            with path.open("rb") as file:
                cursor.copy_expert(sql.SQL("COPY {} FROM STDIN (FORMAT csv, HEADER)").format(table), file, 1 << 20)
            row_count += cursor.rowcount
            connection.commit()
    return row_count


def print_table(title: str, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print a Markdown table."""
    lines = [list(header), *([_format_cell(value) for value in row] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    lines.insert(1, ["-" * width for width in widths])
    print(f"\n{title}\n")
    for line in lines:
        print("|", " | ".join(cell.ljust(width) for cell, width in zip(line, widths, strict=True)), "|", flush=True)


def _format_cell(value: object) -> str:
    if isinstance(value, float):
        return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"
    return f"{value:,}" if type(value) is int else str(value)


def _choose_blas_kernel() -> None:
    """Select the best OpenBLAS kernel for an x86 processor, since the OpenBLAS inside faiss misses it on new ones."""
    import numpy as np

    features = set(np.show_config("dicts")["SIMD Extensions"].get("found", ()))
    if features & {"X86_V4", "AVX512_SKX"}:
        os.environ["OPENBLAS_CORETYPE"] = "SkylakeX"
    elif features & {"X86_V3", "AVX2"}:
        os.environ["OPENBLAS_CORETYPE"] = "Haswell"


def _measure_in_process(
    function: Callable[..., Any], arguments: tuple[Any, ...], setup: Callable[..., tuple[Any, ...]] | None, repeats: int
) -> Measurement:
    arguments = setup(*arguments) if setup else arguments
    seconds = []
    for _ in range(repeats):
        result = None  # or the last repeat's would count toward this one's memory
        start = time.perf_counter()
        result = function(*arguments)
        seconds.append(time.perf_counter() - start)
    peak = max(resource.getrusage(scope).ru_maxrss for scope in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
    return Measurement(min(seconds), peak / (2**20 if sys.platform == "darwin" else 2**10), result)


def _run_command(command: list[str], environment: dict[str, str]) -> str:
    process = subprocess.run(command, env=os.environ | environment, capture_output=True, text=True)
    if process.returncode:
        raise RuntimeError(f"{' '.join(command)} failed:\n{process.stderr}")
    return process.stdout
