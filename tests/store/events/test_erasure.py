from datetime import UTC, datetime, timedelta

import pytest

from ntl_tasks.admin.unload import unload_files
from ntl_tasks.common.timestamps import MAX_TIMESTAMP, to_timestamp
from ntl_tasks.pipeline.load import load_sources
from ntl_tasks.store.events.erasure import delete_reads_before, erase_user_events, prune_rejected_rows
from ntl_tasks.store.events.versions import fetch_data_version
from tests.support.log_files import (
    ALL_SOURCES,
    READS_HEADER,
    fetch_read_pairs,
    fetch_rows,
    parse_timestamp,
    write_log_file,
)
from tests.support.releases import execute_sql


@pytest.fixture
def project(create_project, tmp_path):
    return create_project(tmp_path, ALL_SOURCES + "[history]\ncrawler_reads_per_day = 1")


def run_erasure(project, function, argument):
    """Return the result of `function`, and whether the epoch changed."""
    with project.database.transaction() as transaction:
        old_epoch = fetch_data_version(transaction, MAX_TIMESTAMP).epoch
        return function(transaction, argument), fetch_data_version(transaction, MAX_TIMESTAMP).epoch != old_epoch


def test_erased_user_is_in_no_table_and_later_loads_drop_their_rows(project):
    rows = [
        "zed-secret,a,2024-03-01",
        "zed-secret,b,2024-03-01",
        "zed-secret,a,never",
        "a,b,zed-secret",
        "u,a,2024-03-02",
    ]
    write_log_file(project, "reads/1", READS_HEADER, *rows)
    write_log_file(project, "installs/1", "user_id,app_id,genre,count", "zed-secret,p,g,", "zed-secret,,g,4")
    load_sources(project)
    assert len(fetch_rows(project, "ntl.crawlers")) == 1
    assert run_erasure(project, erase_user_events, ["zed-secret", "yet-to-come"]) == (1, True)
    assert run_erasure(project, erase_user_events, ["zed-secret"]) == (0, False)
    write_log_file(project, "reads/2", READS_HEADER, *rows, "yet-to-come,a,2024-03-03", "new,a,2024-03-03")
    [reloaded] = load_sources(project).loaded

    assert (reloaded.accepted, reloaded.filtered, reloaded.rejected) == (2, 3, 2)
    assert fetch_read_pairs(project) == [("new", "a"), ("u", "a")]
    assert fetch_rows(project, "ntl_data.events", "event_type") == [("reads",)] * 2
    assert fetch_rows(project, "ntl_data.crawlers") == []
    for (name,) in execute_sql(
        project, "SELECT schemaname || '.' || tablename FROM pg_tables WHERE schemaname LIKE 'ntl%%'"
    ):
        assert "zed-secret" not in repr(fetch_rows(project, name))


def test_file_with_only_erased_users_loads_no_row(project):
    run_erasure(project, erase_user_events, ["u"])
    write_log_file(project, "reads/1", READS_HEADER, "u,a,2024-03-01")
    [loaded] = load_sources(project).loaded
    assert (loaded.accepted, loaded.filtered, fetch_read_pairs(project)) == (0, 1, [])


def test_retention_deletes_old_reads_and_keeps_first_read_time(project):
    write_log_file(project, "articles/1", "article_id,category", "a,x")
    write_log_file(project, "reads/1", READS_HEADER, "u,a,2024-03-01", "v,a,2024-03-05T09:00", "w,a,2024-03-05T10:00")
    write_log_file(project, "reads/2", READS_HEADER, "x,a,2024-03-06")
    load_sources(project)
    assert run_erasure(project, delete_reads_before, parse_timestamp("2024-03-05T10:00")) == (2, False)
    assert run_erasure(project, delete_reads_before, parse_timestamp("2024-03-05T10:00")) == (0, False)
    unload_files(project, ["reads/2"])
    load_sources(project)
    assert fetch_read_pairs(project) == [("w", "a")]
    assert fetch_rows(project, "ntl.articles", "published_at") == [(datetime(2024, 3, 1, tzinfo=UTC),)]


def test_only_old_rejected_rows_are_pruned(project):
    write_log_file(project, "reads/1", READS_HEADER, "u,a,never", "u,a,2024-03-01")
    load_sources(project)
    now = datetime.now(UTC)
    assert run_erasure(project, prune_rejected_rows, to_timestamp(now - timedelta(hours=1))) == (0, False)
    assert run_erasure(project, prune_rejected_rows, to_timestamp(now + timedelta(hours=1))) == (1, False)
