"""The load stores each event once, loses none, and accounts for every row."""

import gzip
import json
import shutil
from dataclasses import replace
from datetime import UTC, datetime
from itertools import count

import pytest

from ntl_tasks.admin.unload import unload_files
from ntl_tasks.config import read_project_file
from ntl_tasks.errors import NtlError
from ntl_tasks.ingest import loader
from ntl_tasks.pipeline import load
from ntl_tasks.pipeline.load import load_sources
from ntl_tasks.store.events.erasure import erase_user_events
from tests.support.log_files import ALL_SOURCES, READS_HEADER, fetch_read_pairs, fetch_rows, write_log_file
from tests.support.releases import replace_settings

DAY = "2024-03-01"
FILE_COLUMNS = "file, state, accepted, filtered, rejected"


@pytest.fixture
def project(create_project, tmp_path):
    return create_project(tmp_path / "site [1]", ALL_SOURCES)


def test_event_is_deduplicated_across_files_and_formats(project):
    write_log_file(
        project,
        "reads/a.csv",
        READS_HEADER,
        f"7,a,{DAY}T10:00Z",
        f"7,a,{DAY}T10:00Z",
        f"007,a,{DAY}T10:00Z",
        f"NA,a,{DAY}",
    )
    load_sources(project)
    event = {"user_id": 7, "article_id": "a", "read_at": f"{DAY} 12:00+02"}
    write_log_file(project, "reads/deep/no-suffix", gzip.compress(json.dumps(event).encode()))
    for ignored_name in (".a.csv.crc", "_SUCCESS", "b.csv.part", "deep/_temporary/0"):
        write_log_file(project, f"reads/{ignored_name}", "not a log")
    report = load_sources(project)
    assert ([file.file for file in report.loaded], report.rejected_files) == (["reads/deep/no-suffix"], [])
    assert fetch_read_pairs(project) == [("007", "a"), ("7", "a"), ("NA", "a")]


def test_one_stream_feeds_several_sources_and_each_counts_every_row(create_project, tmp_path):
    project = create_project(
        tmp_path,
        """
        [sources.reads]
        path = "events.jsonl"
        where = { event = "open" }
        columns = { article_id = "props.id", read_at = "at" }
        [sources.installs]
        path = "events.jsonl"
        where = { event = "install", props.ok = true }
        columns = { app_id = "props.id", genre = "props.genre" }
        """,
    )
    events = [("open", {"id": "a"}), ("open", {}), ("install", {"id": "p", "genre": "G", "ok": True}), ("install", {})]
    write_log_file(
        project,
        "events.jsonl",
        *(json.dumps({"event": name, "user_id": "u", "at": DAY, "props": props}) for name, props in events),
    )
    load_sources(project)
    assert fetch_rows(project, "ntl.files", "source, accepted, filtered, rejected") == [
        ("installs", 1, 3, 0),
        ("reads", 1, 2, 1),
    ]
    assert fetch_rows(project, "ntl.rejected_rows", "file, line, reason") == [
        ("events.jsonl", 2, "article_id (props.id) is missing")
    ]
    assert (fetch_read_pairs(project), fetch_rows(project, "ntl.installs")) == (
        [("u", "a")],
        [("u", "p", "g", 1, None)],
    )


@pytest.mark.parametrize("compress", [bytes, gzip.compress])
def test_file_loaded_while_being_written_ends_complete(project, compress):
    reads = compress(f"read_at,user_id,article_id\n{DAY},u,a12\n{DAY}T10:30,é,b34\n".encode())
    articles = compress(b"article_id,category\na12,sports\n")
    for size in [40, 10, *range(24, len(reads) + 5, 5)]:  # the writer restarts once
        write_log_file(project, "reads/1", reads[:size])
        write_log_file(project, "articles/1", articles[:size])
        load_sources(project)
    assert fetch_read_pairs(project) == [("u", "a12"), ("é", "b34")]
    assert fetch_rows(project, "ntl.articles", "article_id, category") == [("a12", "sports")]
    assert fetch_rows(project, "ntl.files", FILE_COLUMNS) == [
        ("articles/1", "loaded", 1, 0, 0),
        ("reads/1", "loaded", 2, 0, 0),
    ]
    assert fetch_rows(project, "ntl.rejected_rows") == []


def test_unchanged_file_is_not_opened_and_moved_project_is_not_parsed(project, tmp_path, monkeypatch):
    write_log_file(project, "reads/1", READS_HEADER, f"u,a,{DAY}")
    load_sources(project)
    monkeypatch.delattr(loader, "validate_file")
    shutil.copytree(project.file.path.parent, tmp_path / "moved")
    moved = replace(project, file=read_project_file(tmp_path / "moved" / "ntl.toml"))
    assert load_sources(moved).loaded == []
    monkeypatch.delattr(loader, "copy_file")
    assert load_sources(moved).loaded == []


def test_deleting_or_overwriting_file_keeps_its_events(project):
    for article in "ab":
        path = write_log_file(project, "reads/latest", READS_HEADER, f"u,{article},{DAY}")
        load_sources(project)
    path.unlink()
    assert not load_sources(project).is_empty
    assert fetch_read_pairs(project) == [("u", "a"), ("u", "b")]


def test_reload_applies_corrected_settings(project):
    write_log_file(project, "reads/1", READS_HEADER, "u,a,03/04/2024")
    load_sources(replace_settings(project, ALL_SOURCES + 'time_format = "%m/%d/%Y"'))
    load_sources(replace_settings(project, ALL_SOURCES + 'time_format = "%d/%m/%Y"'), reload=True)
    assert fetch_rows(project, "ntl.reads", "read_at") == [(datetime(2024, 4, 3, tzinfo=UTC),)]


def test_rejected_file_stores_nothing_blocks_no_other_and_loads_once_fixed(project):
    write_log_file(project, "reads/1", READS_HEADER, *[f"u,a,{DAY}"] * 50, *["u,a,never"] * 11)
    deleted_path = write_log_file(project, "reads/2", gzip.compress(f"{READS_HEADER}\nu,b,{DAY}".encode())[:-4])
    write_log_file(project, "reads/3", READS_HEADER, f"u,c,{DAY}")
    for _ in range(2):
        assert [row.file for row in load_sources(project).rejected_files] == ["reads/1", "reads/2"]
    assert (fetch_read_pairs(project), fetch_rows(project, "ntl.rejected_rows")) == ([("u", "c")], [])
    write_log_file(project, "reads/1", READS_HEADER, f"u,a,{DAY}")
    deleted_path.unlink()
    assert load_sources(project).rejected_files == []
    assert fetch_read_pairs(project) == [("u", "a"), ("u", "c")]


def test_genre_limit_applies_across_files(project):
    write_log_file(project, "installs/1", "user_id,app_id,genre", "u,p,one", "u,q,two")
    write_log_file(project, "installs/2", "user_id,app_id,genre", "u,r,three")
    write_log_file(project, "installs/3", "user_id,app_id,genre", "u,s,TWO")
    [rejected_file] = load_sources(replace_settings(project, ALL_SOURCES + "[limits]\ngenres = 2")).rejected_files
    assert (rejected_file.file, "over 2 distinct genres" in rejected_file.problem) == ("installs/2", True)
    assert load_sources(replace_settings(project, ALL_SOURCES + "[limits]\ngenres = 3")).rejected_files == []


def test_unloaded_file_is_skipped_until_changed_and_shared_events_remain(project):
    write_log_file(project, "reads/1", READS_HEADER, f"u,both,{DAY}", f"u,bad,{DAY}", "u,bad,never")
    write_log_file(project, "reads/2", READS_HEADER, f"u,both,{DAY}")
    load_sources(project)
    assert unload_files(project, [str(project.file.path.parent / "reads/1")]) == 1
    (project.file.path.parent / "reads/1").touch()
    load_sources(replace_settings(project, 'timezone = "Etc/UTC"\n' + ALL_SOURCES))
    assert (fetch_read_pairs(project), fetch_rows(project, "ntl.rejected_rows")) == ([("u", "both")], [])
    write_log_file(project, "reads/1", READS_HEADER, f"u,good,{DAY}")
    load_sources(project)
    assert fetch_read_pairs(project) == [("u", "both"), ("u", "good")]
    with pytest.raises(NtlError, match="No file reads/9 has been loaded"):
        unload_files(project, ["reads/1", "reads/9"])
    assert len(fetch_read_pairs(project)) == 2


def test_repeated_snapshots_add_little_storage_and_can_be_unloaded(project):
    def measure_stored_bytes():
        tables = "pg_class WHERE relkind = 'r' AND relnamespace = 'ntl_data'::regnamespace"
        return fetch_rows(project, tables, "sum(pg_total_relation_size(oid))::bigint")[0][0]

    empty, sizes = measure_stored_bytes(), []
    for day in range(1, 6):
        rows = (f"u{index // 20},p{index % 997},g{index % 997 % 39},2024-03-0{day}" for index in range(100_000))
        write_log_file(project, f"installs/{day}", "user_id,app_id,genre,installed_at", *rows)
        write_log_file(
            project,
            f"articles/{day}",
            "article_id,category,title",
            *(f"a{index},c,title {index}" for index in range(5000)),
        )
        load_sources(project)
        sizes.append(measure_stored_bytes() - empty)
    assert sizes[-1] < sizes[0] * 1.02
    unload_files(project, ["installs/1", "installs/3"])
    assert fetch_rows(project, "ntl.installs", "count(*), min(installed_at)") == [
        (100_000, datetime(2024, 3, 2, tzinfo=UTC))
    ]


def test_hourly_files_in_separate_transactions_leave_few_segments(project, monkeypatch):
    monkeypatch.setattr(load, "_FILES_PER_TRANSACTION", 1)
    for hour in range(24):
        write_log_file(project, f"reads/{hour}", READS_HEADER, f"u{hour % 5},a,{DAY}T{hour:02}:00")
    assert len(load_sources(project).loaded) == len(fetch_read_pairs(project)) == 24
    assert len(fetch_rows(project, "ntl_data.event_segments", "start_index")) <= 4


def run_between_transactions(monkeypatch, action):
    """Make a load commit after each file, and call `action` once, after the first commit."""
    monkeypatch.setattr(load, "_FILES_PER_TRANSACTION", 1)
    lock_event_store, call_numbers = load.lock_event_store, count()

    def lock_after_action(transaction):
        if next(call_numbers) == 1:
            action()
        lock_event_store(transaction)

    monkeypatch.setattr(load, "lock_event_store", lock_after_action)


def test_user_erased_between_transactions_is_not_loaded(project, monkeypatch):
    def erase_last_key():
        with project.database.transaction() as transaction:
            erase_user_events(transaction, ["v"])

    write_log_file(project, "reads/1", READS_HEADER, f"u,a,{DAY}", f"v,a,{DAY}")
    write_log_file(project, "reads/2", READS_HEADER, f"u,b,{DAY}", f"v,c,{DAY}", f"w,d,{DAY}")
    run_between_transactions(monkeypatch, erase_last_key)
    load_sources(project)
    assert fetch_rows(project, "ntl.reads", "user_id, article_id") == [("u", "a"), ("u", "b"), ("w", "d")]


def test_ids_stored_by_concurrent_load_keep_their_keys(project, monkeypatch):
    def load_another_file():
        write_log_file(project, "other", READS_HEADER, f"v,b,{DAY}")
        load_sources(replace_settings(project, '[sources.reads]\npath = "other"'))

    write_log_file(project, "reads/1", READS_HEADER, f"u,a,{DAY}")
    write_log_file(project, "reads/2", READS_HEADER, f"v,b,{DAY}", f"w,a,{DAY}")
    run_between_transactions(monkeypatch, load_another_file)
    load_sources(project)
    assert fetch_rows(project, "ntl.reads", "user_id, article_id") == [("u", "a"), ("v", "b"), ("w", "a")]


@pytest.mark.parametrize(
    ("name", "counts"),
    [
        ("movielens", (100_004, 100_004, 0, 9125)),
        pytest.param("globo", (893_784, 0, 1_536_644, 3476), marks=pytest.mark.slow),
    ],
)
def test_real_logs_load_with_expected_counts(real_data_directory, project, name, counts):
    report = load_sources(replace(project, file=read_project_file(real_data_directory / name / "ntl.toml")))
    assert (report.rejected_files, sum(file.rejected for file in report.loaded)) == ([], 0)
    install_rows = sum(file.accepted for file in report.loaded if file.source == "installs")
    [reads], [articles] = (
        fetch_rows(project, "ntl.reads", "count(*), count(rating) AS rated"),
        fetch_rows(project, "ntl.articles", "count(*)"),
    )
    assert (*reads, install_rows, *articles) == counts
