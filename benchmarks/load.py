"""`ntl load` at the paper's size, against a bare COPY and dlt's merge load; then incremental and snapshot loads.

python -m benchmarks.load [copy | dlt | days | snapshots]… [--times 0.1]
"""

import argparse
import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from pathlib import Path
from typing import Any

from benchmarks.harness import (
    LAST_DAY,
    Measurement,
    copy_raw_logs,
    create_temporary_database,
    create_temporary_project,
    fetch_rows,
    get_benchmark_directory,
    measure_call,
    measure_ntl,
    prepare_sample,
    print_table,
)

PRIMARY_KEYS = {
    "articles": ["article_id"],
    "installs": ["user_id", "app_id"],
    "reads": ["user_id", "article_id", "read_at"],
}
COUNT_QUERIES = {
    "articles": "SELECT count(*) FROM ntl.articles",
    "installs": "SELECT sum(record_count) FROM ntl_data.event_segments WHERE event_type = 'installs'",
    "reads": "SELECT sum(record_count) FROM ntl_data.event_segments WHERE event_type = 'reads'",
}


def load_with_dlt(url: str, directory: Path) -> None:
    """dlt's fastest merge for PostgreSQL: Arrow tables, CSV load files and no compression."""
    os.environ |= {
        "RUNTIME__DLTHUB_TELEMETRY": "false",
        "RUNTIME__LOG_LEVEL": "ERROR",
        "DATA_WRITER__DISABLE_COMPRESSION": "true",
    }
    import dlt
    import pyarrow.csv
    from psycopg2.extensions import parse_dsn

    def read_tables(source: str) -> Any:
        return (pyarrow.csv.read_csv(path) for path in sorted((directory / source).glob("*.csv")))

    dsn = parse_dsn(url)
    credentials = {"database": dsn["dbname"], "username": dsn["user"], "password": "unused", "host": "localhost"}
    server_address = {"host": dsn["host"], "port": dsn.get("port", "5432")}
    destination = dlt.destinations.postgres(credentials | {"query": server_address})
    resources = [
        dlt.resource(read_tables(source), name=source, write_disposition="merge", primary_key=key)
        for source, key in PRIMARY_KEYS.items()
    ]
    with tempfile.TemporaryDirectory(dir=get_benchmark_directory()) as state_directory:
        pipeline = dlt.pipeline("peer", pipelines_dir=state_directory, destination=destination, dataset_name="peer")
        pipeline.run(resources, loader_file_format="csv")


@contextmanager
def create_empty_project(settings_text: str) -> Iterator[tuple[Path, dict[str, str]]]:
    """Yield a directory that holds only ntl.toml, and the environment variables of its project."""
    with tempfile.TemporaryDirectory(dir=get_benchmark_directory()) as directory:
        settings_path = Path(directory) / "ntl.toml"
        settings_path.write_text(settings_text)
        with create_temporary_project(settings_path) as environment:
            yield Path(directory), environment


def fetch_database_megabytes(environment: dict[str, str]) -> float:
    return fetch_rows(environment, "SELECT pg_database_size(current_database())")[0][0] / 2**20


def check_row_counts(stored_counts: dict[str, int], environment: dict[str, str], schema: str) -> None:
    for source, key in PRIMARY_KEYS.items():
        # A newly loaded table has no statistics, so PostgreSQL would undersize the hash table for DISTINCT.
        query = f"SELECT DISTINCT {', '.join(key)} FROM {schema}.{source}"
        [(row_count,)] = fetch_rows(environment, f"SET enable_hashagg = off; SELECT count(*) FROM ({query}) AS d")
        if row_count != stored_counts[source]:
            raise SystemExit(f"ntl stored {stored_counts[source]:,} {source}, but schema {schema} has {row_count:,}.")


def compare_with_peers(settings_path: Path, peers: list[str]) -> None:
    with create_temporary_project(settings_path) as environment:
        ntl_load, repeated_load = measure_ntl(environment, "load"), measure_ntl(environment, "load")
        stored_counts = {source: fetch_rows(environment, query)[0][0] for source, query in COUNT_QUERIES.items()}
        results: list[tuple[str, Measurement, float | str]] = [
            ("ntl load", ntl_load, fetch_database_megabytes(environment)),
            ("ntl load, nothing new", repeated_load, ""),
        ]
    for name, function, schema in (PEERS[peer] for peer in peers):
        with create_temporary_database() as url:
            peer_load, environment = measure_call(function, url, settings_path.parent), {"NTL_DATABASE_URL": url}
            results.append((name, peer_load, fetch_database_megabytes(environment)))
            check_row_counts(stored_counts, environment, schema)
    rows = [[name, load.seconds, load.seconds / ntl_load.seconds, load.peak_mb, size] for name, load, size in results]
    title = f"Loading {sum(stored_counts.values()):,} distinct synthetic rows"
    print_table(title, ["", "seconds", "× ntl load", "peak MB", "database MB"], rows)


def measure_daily_loads(sample_settings_path: Path) -> None:
    """Measure incremental loads of the second day and of the last."""
    paths = sorted(sample_settings_path.parent.glob("*/*.csv"))
    days = sorted({path.name[:10] for path in paths})
    rows = []
    with create_empty_project(sample_settings_path.read_text()) as (directory, environment):
        for day_count in (1, 2, len(days) - 1, len(days)):
            for path in paths:
                link = directory / path.parent.name / path.name
                if path.name[:10] in days[:day_count] and not link.exists():
                    link.parent.mkdir(exist_ok=True)
                    link.symlink_to(path)
            measurement = measure_ntl(environment, "load")
            if day_count in (2, len(days)):
                query = "SELECT sum(accepted)::bigint FROM ntl.files WHERE file ~ %s"
                [(row_count,)] = fetch_rows(environment, query, days[day_count - 1])
                rows.append([f"day {day_count}", row_count, measurement.seconds, measurement.peak_mb])
    print_table("Loading one more day", ["", "rows", "seconds", "peak MB"], rows)


def write_snapshot(log_directory: Path, output_path: Path, day: str) -> None:
    """Write every user's apps to one file, with `day` as `installed_at`."""
    import pyarrow as pa
    import pyarrow.csv

    schema = pa.schema(dict.fromkeys(["user_id", "app_id", "genre", "installed_at"], pa.string()))
    options = pyarrow.csv.WriteOptions(quoting_style="none")
    with pyarrow.csv.CSVWriter(output_path, schema, write_options=options) as writer:
        for path in sorted((log_directory / "installs").glob("*.csv")):
            rows = pyarrow.csv.read_csv(path).select(schema.names[:3])
            writer.write(rows.append_column("installed_at", pa.repeat(day, len(rows))))


def measure_snapshot_loads(log_directory: Path) -> None:
    rows = []
    with create_empty_project('[sources.installs]\npath = "*.csv"\n') as (directory, environment):
        for index in range(3):
            day = str(LAST_DAY + timedelta(days=index))
            snapshot_path = directory / f"{day}.csv"
            measure_call(write_snapshot, log_directory, snapshot_path, day)
            measurement = measure_ntl(environment, "load")
            snapshot_path.unlink()
            [(install_count,)] = fetch_rows(environment, COUNT_QUERIES["installs"])
            megabytes = f"{fetch_database_megabytes(environment):.2f}"
            rows.append([f"snapshot {index + 1}", install_count, measurement.seconds, measurement.peak_mb, megabytes])
    print_table("Daily snapshots of unchanged apps", ["", "installs", "seconds", "peak MB", "database MB"], rows)


PEERS = {"copy": ("bare COPY", copy_raw_logs, "bare"), "dlt": ("dlt, merge", load_with_dlt, "peer")}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=[*PEERS, "days", "snapshots"])
    parser.add_argument("--times", type=float, default=1, help="a multiple of the paper's size")
    arguments = parser.parse_args()
    settings_path = prepare_sample("paper", arguments.times)
    if peers := [part for part in arguments.parts if part in PEERS]:
        compare_with_peers(settings_path, peers)
    if "days" in arguments.parts:
        measure_daily_loads(settings_path)
    if "snapshots" in arguments.parts:
        measure_snapshot_loads(settings_path.parent)


if __name__ == "__main__":
    main()
