"""Articles that a catalog unpublishes or drops are withdrawn, and no others."""

import json
from datetime import UTC, datetime

import pytest

from ntl_tasks.admin.unload import unload_files
from ntl_tasks.common.timestamps import MAX_TIMESTAMP
from ntl_tasks.pipeline.load import load_sources
from ntl_tasks.store.events.versions import fetch_data_version
from tests.support.event_store import create_project_fixture, get_catalog_rows, read_stored_events, run_query
from tests.support.log_files import fetch_rows, parse_timestamp, write_log_file
from tests.support.project_reset import reset_project

SOURCE = '[sources.articles]\npath = "articles/"\n'
PUBLISHED_ONLY = SOURCE + 'where = { status = "published" }'
HEADER = "article_id,category,title,published_at,updated_at,status"


project = create_project_fixture(PUBLISHED_ONLY)


def make_row(day, *, updated_day=None, status="published", title="headline"):
    """Article `a<day>` is published on that day of March. An `updated_day` of "" leaves `updated_at` empty."""
    updated_at = "" if updated_day == "" else f"2024-03-{updated_day or day:02}"
    return f"a{day},news,{title},2024-03-{day:02},{updated_at},{status}"


def load_catalog(project, rows, name="catalog.csv"):
    write_log_file(project, f"articles/{name}", HEADER, *rows)
    assert load_sources(project).rejected_files == []


def get_withdrawn(project):
    """Return the March day of each withdrawal, on which the view and the serving table must agree."""
    rows = fetch_rows(project, "ntl_data.withdrawn", "article_id, withdrawn_at")
    assert rows == fetch_rows(project, "ntl.articles WHERE withdrawn_at IS NOT NULL", "article_id, withdrawn_at")
    return {article_id: withdrawn_at.astimezone(UTC).day for article_id, withdrawn_at in rows}


def read_revisions(project):
    return get_catalog_rows(read_stored_events(project), "updated_at", "withdrawn_at")


@pytest.mark.parametrize("names", [("catalog.csv",) * 3, ("export-9.csv", "export-10.csv", "export-11.csv")])
@pytest.mark.parametrize("is_dated", [True, False])
def test_draft_is_withdrawn_until_published_again(project, names, is_dated):
    def make_rows(updated_day, status):
        return [make_row(1, updated_day=updated_day if is_dated else "", status=status)]

    load_catalog(project, make_rows(1, "published"), names[0])
    load_catalog(project, make_rows(5, "draft"), names[1])
    assert get_withdrawn(project) == {"a1": 5 if is_dated else 1}
    load_catalog(project, make_rows(7, "published"), names[2])
    assert get_withdrawn(project) == {}


@pytest.mark.parametrize("step", [1, -1])
def test_withdrawal_period_is_independent_of_load_order(project, step):
    rows = [make_row(1), make_row(1, updated_day=5, status="trash"), make_row(1, updated_day=7)]
    for name, row in list(zip("zam", rows, strict=True))[::step]:
        load_catalog(project, [row], name)
    assert read_revisions(project) == [
        ("a1", parse_timestamp("2024-03-01"), parse_timestamp("2024-03-05")),
        ("a1", parse_timestamp("2024-03-07"), MAX_TIMESTAMP),
    ]


def test_later_row_in_same_file_withdraws_and_unpublished_draft_is_not_stored(project):
    rows = [make_row(1), make_row(1, updated_day=4, status="review"), make_row(2, status="draft"), make_row(3)]
    load_catalog(project, [*rows, make_row(5), "a5,news,,,soon,draft"])
    assert get_withdrawn(project) == {"a1": 4, "a5": 5}
    assert fetch_rows(project, "ntl.articles", "article_id") == [("a1",), ("a3",), ("a5",)]
    assert fetch_rows(project, "ntl.files", "accepted, filtered, rejected") == [(3, 3, 0)]


def test_undated_draft_keeps_its_first_withdrawal_time(project):
    load_catalog(project, [make_row(1, updated_day="")], "1")
    for day in (3, 4):
        load_catalog(project, [make_row(1, updated_day="", status="draft"), make_row(day, updated_day="")], str(day))
        assert get_withdrawn(project) == {"a1": 3}


@pytest.mark.parametrize(
    ("where", "published", "other", "is_withdrawn"),
    [
        ('event = "article"', {"event": "article"}, {"event": "view"}, False),
        ('e = "publish"', {"e": "publish"}, {"e": "view"}, False),
        ('state = "CA"', {"state": "CA"}, {"state": "NV"}, False),
        ('state = "published"', {"state": "published"}, {"state": "review"}, True),
        ('language = "en"', {"language": "en"}, {"language": "es"}, False),
        ('status = "live"', {"status": "live"}, {"event": "view"}, False),
        ('status = "live"', {"status": "live"}, {"status": "Live"}, False),
        ('event = "save", status = "live"', {"event": "save", "status": "live"}, {"status": "draft"}, False),
        ('event = "save", ok = "y"', {"event": "save", "ok": "y"}, {"event": "save", "ok": "draft"}, True),
        ("post.isPublished = true", {"post": {"isPublished": True}}, {"post": {"isPublished": False}}, True),
    ],
)
def test_only_status_keys_withdraw_in_mixed_stream(project, where, published, other, is_withdrawn):
    project = reset_project(project, f"{SOURCE}where = {{ {where} }}")
    common = {"article_id": "a", "category": "news", "title": "headline"}
    rows = [common | published | {"updated_at": "2024-03-01"}, common | other | {"updated_at": "2024-03-02"}]
    write_log_file(project, "articles/stream", *map(json.dumps, rows))
    load_sources(project)
    assert fetch_rows(project, "ntl.articles", "withdrawn_at IS NOT NULL") == [(is_withdrawn,)]


def test_dropped_article_is_withdrawn_from_export_time_until_listed_again(project):
    def get_version(day):
        return run_query(project, fetch_data_version, parse_timestamp(f"2024-03-{day:02}"))

    load_catalog(project, map(make_row, [1, 2, 3]))
    version = get_version(6)
    load_catalog(project, map(make_row, [1, 3, 6]))
    assert (get_withdrawn(project), get_version(6)) == ({"a2": 6}, version)
    assert ("a2", parse_timestamp("2024-03-02"), parse_timestamp("2024-03-06")) in read_revisions(project)
    for days in ([1, 3, 6, 7], [1, 6, 3, 7, 8]):
        load_catalog(project, map(make_row, days))
        assert get_withdrawn(project) == {"a2": 6}
    load_catalog(project, map(make_row, [8, 7, 6, 3, 2, 1]))
    assert get_withdrawn(project) == {}
    unload_files(project, ["articles/catalog.csv"])
    assert get_withdrawn(project) == {"a2": 6}


def test_unload_undoes_withdrawals_of_load(project):
    load_catalog(project, map(make_row, [1, 2, 3]))
    load_catalog(project, [make_row(1), make_row(2, updated_day=4, status="draft")])
    assert get_withdrawn(project) == {"a2": 4, "a3": 4}
    unload_files(project, ["articles/catalog.csv"])
    assert (get_withdrawn(project), fetch_rows(project, "ntl.articles", "count(*)")) == ({}, [(3,)])


NEXT_VERSIONS = {
    "newest dropped": (map(make_row, range(1, 6)), ["a6"]),
    "restamped": ((make_row(day, updated_day=9) for day in (1, 2, 3, 5, 6)), ["a4"]),
    "rolling": (map(make_row, range(3, 9)), []),
    "rolling by update": ([make_row(1, updated_day=9, title="edited"), *map(make_row, (4, 5, 6))], []),
    "oldest edited, next dropped": ([make_row(1, updated_day=9, title="edited"), *map(make_row, range(3, 8))], ["a2"]),
    "rolling, one republished": (["a1,news,headline,2024-03-09,2024-03-09,published", *map(make_row, range(3, 8))], []),
    "two newest dropped": (map(make_row, range(1, 5)), ["a5", "a6"]),
    "most replaced": (map(make_row, (1, 6, 7, 8)), ["a2", "a3", "a4", "a5"]),
    "changed rows": ((make_row(day, updated_day=9, title="edited") for day in (1, 2, 4, 6)), []),
    "truncated at a line end": (map(make_row, range(1, 4)), []),
    "header only": ([], []),
    "rejected row": ([*map(make_row, (1, 2, 4, 6)), "a3,news,headline,never,,published"], ["a5"]),
    "malformed row": ([*map(make_row, (1, 2, 4, 5, 6)), "a3,news,head,line,2024-03-03,,published,x"], []),
}


@pytest.mark.parametrize(
    ("rows", "expected"), [(list(rows), expected) for rows, expected in NEXT_VERSIONS.values()], ids=list(NEXT_VERSIONS)
)
def test_overwritten_catalog_withdraws_only_what_it_should_list(project, rows, expected):
    load_catalog(project, map(make_row, range(1, 7)))
    load_catalog(project, rows)
    assert list(get_withdrawn(project)) == expected


def test_half_written_catalog_withdraws_nothing_until_complete(project):
    load_catalog(project, map(make_row, range(1, 7)))
    content = "\n".join([HEADER, *map(make_row, (1, 6, 2, 5, 4)), ""]).encode()
    write_log_file(project, "articles/catalog.csv", content[:-5])
    load_sources(project)
    assert get_withdrawn(project) == {}
    write_log_file(project, "articles/catalog.csv", content)
    load_sources(project)
    assert get_withdrawn(project) == {"a3": 6}


def test_article_that_moves_to_another_file_is_not_withdrawn(project):
    load_catalog(project, map(make_row, range(1, 7)))
    write_log_file(project, "articles/archive-1.csv", HEADER, make_row(2))
    load_catalog(project, map(make_row, (1, 4, 5, 6)))
    assert get_withdrawn(project) == {"a3": 6}
    load_catalog(project, [make_row(3)], "archive-2.csv")
    assert get_withdrawn(project) == {}


def test_renamed_catalog_keeps_its_history(project):
    load_catalog(project, map(make_row, range(1, 5)))
    load_catalog(project, map(make_row, (1, 3, 4)))
    path = project.file.path.parent / "articles/catalog.csv"
    path.rename(path.with_name("all.csv"))
    load_sources(project)
    load_catalog(project, map(make_row, (1, 4, 5)), "all.csv")
    assert get_withdrawn(project) == {"a2": 4, "a3": 5}


@pytest.mark.parametrize("step", [1, -1])
@pytest.mark.parametrize("names", [("export-9.csv", "export-10.csv"), ("jan.csv", "feb.csv")])
def test_withdrawn_row_wins_over_older_file(project, names, step):
    project = reset_project(project, SOURCE)
    for name, row in list(zip(names, ["a,news,", "a,news,2024-03-02"], strict=True))[::step]:
        write_log_file(project, f"articles/{name}", "article_id,category,withdrawn_at", row)
        load_sources(project)
    assert fetch_rows(project, "ntl_data.withdrawn") == [("a", datetime(2024, 3, 2, tzinfo=UTC))]
    write_log_file(project, f"articles/{names[1].replace('10', '11')}", "article_id,category,withdrawn_at", "a,world,")
    load_sources(project)
    assert fetch_rows(project, "ntl_data.withdrawn") == []


@pytest.mark.parametrize(
    ("row", "expected"),
    [
        ("a1,NULL,2024-03-05,2024-03-05", ["a1"]),
        ("a1,news,yesterday,2024-03-05", ["a1"]),
        ("a1,NULL,2024-03-05,", []),
        ("a1,NULL,2024-03-05,2090-01-01", []),
    ],
)
def test_past_withdrawal_counts_although_its_row_is_rejected(project, row, expected):
    project, header = reset_project(project, SOURCE), "article_id,category,updated_at,withdrawn_at"
    write_log_file(project, "articles/1.csv", header, "a1,news,2024-03-01,")
    write_log_file(project, "articles/2.csv", header, row, "a2,news,2024-03-05,")
    assert sum(file.rejected for file in load_sources(project).loaded) == 1
    assert list(get_withdrawn(project)) == expected


@pytest.mark.parametrize("step", [1, -1])
def test_draft_wins_a_tie_with_a_file_of_unrelated_name(project, step):
    for name, status in [("monday.csv", "published"), ("friday.csv", "draft")][::step]:
        load_catalog(project, [make_row(1, status=status)], name)
    assert list(get_withdrawn(project)) == ["a1"]


def test_rolling_export_by_id_withdraws_nothing_beside_a_backdated_article(project):
    backdated = "a5,news,headline,2024-02-01,2024-03-05,published"
    load_catalog(project, [*map(make_row, (1, 2, 3, 4)), backdated])
    load_catalog(project, [*map(make_row, (3, 4)), backdated, *map(make_row, (6, 7))])
    assert get_withdrawn(project) == {}
