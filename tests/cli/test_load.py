"""ntl load and unload, as processes."""

import gzip
import os
import subprocess
import sys
import time
from pathlib import Path

import pytest

from ntl_tasks.pipeline.load import load_sources
from tests.support.log_files import ALL_SOURCES, READS_HEADER, fetch_read_pairs, fetch_rows, write_log_file
from tests.support.releases import execute_sql


@pytest.fixture
def project(create_project, tmp_path):
    return create_project(tmp_path, ALL_SOURCES)


def start_load(project, *wrapper_command):
    environment = os.environ | {"NTL_CONFIG": str(project.file.path), "NTL_DATABASE_URL": project.database.url}
    command = [*wrapper_command, Path(sys.executable).with_name("ntl"), "load"]
    return subprocess.Popen(command, env=environment, stderr=subprocess.PIPE, text=True)


def write_overlapping_logs(project):
    for part in range(4):
        numbers = range(part * 20_000, part * 20_000 + 40_000)
        write_log_file(
            project, f"reads/{part}", READS_HEADER, *(f"u{n % 30_011},a{n % 997},2024-03-0{1 + n % 3}" for n in numbers)
        )
        write_log_file(
            project, f"installs/{part}", "user_id,app_id,genre", *(f"u{n % 30_011},p{n % 7},g" for n in numbers)
        )


def assert_loaded_once(project):
    assert fetch_rows(project, "ntl.reads", "count(*), count(DISTINCT user_id) AS users") == [(100_000, 30_011)]
    assert (
        fetch_rows(project, "ntl.installs", "count(*)")
        == fetch_rows(project, "ntl_data.event_counts", "sum(event_count)")
        == [(100_000,)]
    )
    assert fetch_rows(project, "ntl_data.file_loads", "count(*)") == [(8,)]


def test_rejected_file_fails_the_load_until_it_is_unloaded(project, ntl):
    assert "No file matches any source" in ntl(project, "load", check=False).stderr
    write_log_file(project, "reads/good.csv", READS_HEADER, "u,a,2024-03-01", "secret-id,a,never")
    write_log_file(project, "reads/bad.csv", READS_HEADER, "u,b,03/04/2017")
    process = ntl(project, "load", check=False)
    assert process.returncode == 1
    assert "reads/good.csv: 1 accepted, 0 filtered out, 1 rejected" in process.stderr
    assert "reads/bad.csv is rejected: read_at has dates such as 03/04/2017" in process.stderr
    assert "secret-id" not in process.stderr
    assert fetch_read_pairs(project) == [("u", "a")]
    ntl(project, "unload", "reads/bad.csv", "reads/good.csv")
    ntl(project, "load")
    assert fetch_read_pairs(project) == []


def test_dry_run_previews_rows_and_writes_nothing(project, ntl):
    write_log_file(project, "reads/1", "User ID;Article ID;Read At", "[bold]u\x7f;a;1 March 2024 1:00 PM", "u;a;never")
    output = ntl(project, "load", "--dry-run").stdout
    for part in (
        "reads: 1 file\n",
        "not found: rating.",
        "1 accepted, 0 filtered out, 1 rejected",
        "[bold]u\\x7f",
        "2024-03-01T13:00:00+00:00",
        "line 3: read_at is",
    ):
        assert part in output
    write_log_file(project, "articles/1", "id,section", "1,x")
    assert "articles/1 would be rejected: it has no column" in ntl(project, "load", "--dry-run", check=False).stderr
    assert fetch_rows(project, "ntl.files") == fetch_rows(project, "ntl.steps") == []
    assert not project.file.home.exists()


def test_concurrent_loads_count_each_event_once(project):
    write_overlapping_logs(project)
    for process in [start_load(project), start_load(project)]:
        errors = process.communicate()[1]
        assert process.returncode == 0, errors
    assert_loaded_once(project)


@pytest.mark.parametrize("locked_table", ["id_dictionary", "event_lineage", "crawlers"])
def test_killed_load_is_rolled_back_and_the_next_is_complete(project, locked_table):
    """A table lock blocks the load at its first write to that table: early, part-way, or just before it commits."""
    write_overlapping_logs(project)
    with project.database.transaction() as lock_holder:
        lock_holder.cursor.execute(f"LOCK ntl_data.{locked_table} IN SHARE MODE")
        with start_load(project) as process:
            waiting_query = "SELECT pid FROM pg_locks WHERE NOT granted AND relation = %s::regclass"
            while not execute_sql(project, waiting_query, f"ntl_data.{locked_table}"):
                assert process.poll() is None, process.stderr.read()
                time.sleep(0.05)
            process.kill()
    assert (
        fetch_rows(project, "ntl.files")
        == fetch_rows(project, "ntl_data.event_segments")
        == fetch_rows(project, "ntl_data.id_dictionary")
        == []
    )
    load_sources(project)
    assert_loaded_once(project)


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="the peak is in kilobytes only on Linux")
def test_decompression_bombs_are_rejected_in_bounded_memory(project):
    header = gzip.compress(f"{READS_HEADER}\n".encode())
    write_log_file(project, "reads/one-line", header + gzip.compress(b"x" * 2**24) * 256)
    write_log_file(
        project, "reads/long-rows", header + gzip.compress((b"u," + b"a" * 2**20 + b",2024-03-01\n") * 16) * 256
    )
    report_peak = (
        "import resource, subprocess, sys; subprocess.run(sys.argv[1:]); "
        "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss, file=sys.stderr)"
    )
    *messages, peak = start_load(project, sys.executable, "-c", report_peak).communicate()[1].splitlines()
    assert "2 rejected" in messages[-1]
    assert int(peak) < 600_000
