"""Changed settings, moved files, and files without an accepted row."""

import errno
import json
import shutil
import tempfile
from dataclasses import replace

import pytest

from ntl_tasks.admin.unload import unload_files
from ntl_tasks.errors import NtlError
from ntl_tasks.ingest.source_schema import FileRejectedError
from ntl_tasks.pipeline.load import find_all_files, load_sources
from tests.support.event_store import create_project_fixture
from tests.support.log_files import READS_HEADER, fetch_read_pairs, fetch_rows, write_log_file
from tests.support.releases import replace_settings

SOURCE = '[sources.reads]\npath = "reads/"\n'
TOKYO = 'timezone = "Asia/Tokyo"\n' + SOURCE
ROWS = [f"{READS_HEADER},event,other_id", "u,a,2024-03-01T10:00,open,x", "longer,b,2024-03-02T10:00,view,y"]


project = create_project_fixture(SOURCE)


def get_read_hours(project):
    return fetch_rows(project, "ntl.reads", "user_id, extract(hour FROM read_at)::integer")


@pytest.mark.parametrize(
    "toml",
    [
        TOKYO,
        SOURCE + 'where = { event = "open" }',
        SOURCE + 'columns = { user_id = "other_id" }',
        SOURCE + "[limits]\nname_characters = 3",
    ],
)
def test_lossy_settings_change_is_rejected_until_settings_are_restored(project, toml):
    write_log_file(project, "reads/1", *ROWS)
    load_sources(project)
    expected = fetch_rows(project, "ntl.reads"), fetch_rows(project, "ntl_data.id_dictionary")
    [rejected_file] = load_sources(replace_settings(project, toml)).rejected_files
    assert "ntl load --reload" in rejected_file.problem
    assert (fetch_rows(project, "ntl.reads"), fetch_rows(project, "ntl_data.id_dictionary")) == expected
    assert load_sources(replace_settings(project, SOURCE)).rejected_files == []
    assert fetch_rows(project, "ntl.files", "state, accepted") == [("loaded", 2)]


def test_settings_change_that_only_adds_events_is_loaded(project):
    write_log_file(project, "reads/1", *ROWS)
    load_sources(replace_settings(project, SOURCE + 'where = { event = "open" }'))
    assert load_sources(replace_settings(project, SOURCE)).rejected_files == []
    assert fetch_read_pairs(project) == [("longer", "b"), ("u", "a")]


def test_shifted_publication_time_is_rejected(project):
    source = '[sources.articles]\npath = "articles/"\n'
    write_log_file(project, "articles/1", "article_id,category,published_at,headline", "a,news,2024-03-01T10:00,Rain")
    load_sources(replace_settings(project, source))
    assert load_sources(replace_settings(project, source + 'columns = { title = "headline" }')).rejected_files == []
    assert len(load_sources(replace_settings(project, 'timezone = "Asia/Tokyo"\n' + source)).rejected_files) == 1


@pytest.mark.parametrize("change", ["move", "copy", "rotate", "move and grow"])
def test_content_under_new_path_and_settings_counts_once(project, change):
    path = write_log_file(project, "reads/latest", *ROWS)
    load_sources(project)
    shutil.copy(path, path.with_name("archived"))
    if change == "rotate":
        write_log_file(project, "reads/latest", READS_HEADER)
    elif change != "copy":
        path.unlink()
    if change == "move and grow":
        write_log_file(project, "reads/archived", *ROWS, ROWS[-1])
    project = replace_settings(project, TOKYO)
    report = load_sources(project)
    assert get_read_hours(project) == [("longer", 10), ("u", 10)]
    assert "reads/archived" in [row.file for row in report.rejected_files]
    assert load_sources(project, reload=True).rejected_files == []
    assert get_read_hours(project) == [("longer", 1), ("u", 1)]


def test_reload_rereads_unchanged_files_except_unloaded_ones(project, ntl):
    write_log_file(project, "reads/1", *ROWS)
    write_log_file(project, "reads/2", READS_HEADER, "w,c,2024-03-01")
    load_sources(project)
    unload_files(project, ["reads/2"])
    assert "Loaded 1 of 2 files" in ntl(project, "load", "--reload").stderr
    assert (len(fetch_read_pairs(project)), fetch_rows(project, "ntl_data.file_loads", "path")) == (2, [("reads/1",)])
    ntl(project, "load", "--restore", "reads/2")
    assert len(fetch_read_pairs(project)) == 3


@pytest.mark.parametrize("earlier", [False, True])
def test_unloaded_content_is_skipped_under_new_path(project, earlier):
    path = write_log_file(project, "reads/1", *ROWS)
    load_sources(project)
    path.rename(path.with_name("2"))
    load_sources(project)
    if earlier:
        write_log_file(project, "reads/2", READS_HEADER)
        load_sources(project)
    unload_files(project, ["reads/2"], earlier=earlier)
    write_log_file(project, "reads/2", READS_HEADER, "w,c,2024-03-01")
    load_sources(project)
    write_log_file(project, "reads/archive/3", *ROWS)
    load_sources(project)
    assert fetch_read_pairs(project) == [("w", "c")]
    assert ("reads/archive/3", "unloaded") in fetch_rows(project, "ntl.files", "file, state")


def make_event(**fields):
    return json.dumps({"user_id": "u", "article_id": "a", "read_at": "2024-03-01"} | fields)


@pytest.mark.parametrize(
    ("name", "where", "lines", "cause"),
    [
        ("1", "", [READS_HEADER, "u,a,never"], "1 of its 1 rows are bad"),
        ("1", "", [make_event()[:-1]], "not a whole JSON object"),
        ("1", 'evnt = "open"', [make_event(event="open")], "no row has the key evnt"),
        ("event=open/1", 'event = "open"', [make_event()], "`event` is a Hive partition column"),
        ("user_id=u/1", "", ["article_id,read_at", "a,2024-03-01"], "`user_id` is a Hive partition column"),
        ("user_id=u/1", "", [make_event(user_id=None)], "`user_id` is a Hive partition column"),
        ("1", "", [READS_HEADER], None),
        ("1", 'event = "open"', [make_event(event="install"), '{"eve'], None),
        ("1", 'event = "open", page.type = "story"', [make_event(event="install")], None),
    ],
)
def test_file_without_loaded_rows_is_rejected_only_for_an_error(project, name, where, lines, cause):
    write_log_file(project, f"reads/{name}", *lines)
    problems = [
        row.problem for row in load_sources(replace_settings(project, f"{SOURCE}where = {{ {where} }}")).rejected_files
    ]
    assert [cause in problem for problem in problems] == ([True] if cause else [])


def test_unreadable_file_is_rejected_alone_and_retried(project, monkeypatch):
    def fail_to_open():
        raise FileRejectedError("it cannot be read.")

    def find_unreadable_files(*arguments):
        return [
            file if file.path == "reads/3" else replace(file, open=fail_to_open) for file in find_all_files(*arguments)
        ]

    path = write_log_file(project, "reads/1", READS_HEADER, "u,unloaded,2024-03-01")
    load_sources(project)
    unload_files(project, ["reads/1"])
    path.write_bytes(path.read_bytes())
    write_log_file(project, "reads/2", READS_HEADER, "u,retried,2024-03-01")
    write_log_file(project, "reads/3", READS_HEADER, "u,other,2024-03-01")
    with monkeypatch.context() as patch:
        patch.setattr("ntl_tasks.pipeline.load.find_all_files", find_unreadable_files)
        assert [row.file for row in load_sources(project).rejected_files] == ["reads/2"]
    load_sources(project)
    assert fetch_read_pairs(project) == [("u", "other"), ("u", "retried")]


def test_full_disk_names_temporary_directory_and_rejects_nothing(project, monkeypatch):
    def fail_to_write(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    write_log_file(project, "reads/1", *ROWS)
    with monkeypatch.context() as patch:
        patch.setattr(tempfile.SpooledTemporaryFile, "write", fail_to_write)
        with pytest.raises(NtlError, match=f"{tempfile.gettempdir()}.*TMPDIR"):
            load_sources(project)
    assert fetch_rows(project, "ntl.files") == []
