"""The events that the pipeline reads, and their data version."""

import json
from collections import Counter

import pytest

from ntl_tasks.admin.unload import unload_files
from ntl_tasks.common.timestamps import MAX_TIMESTAMP, MIN_TIMESTAMP
from ntl_tasks.pipeline.load import load_sources
from ntl_tasks.store.events.reader import read_events
from ntl_tasks.store.events.versions import fetch_data_version
from tests.support.event_store import get_catalog_rows, read_stored_events
from tests.support.log_files import ALL_SOURCES, READS_HEADER, parse_timestamp, write_log_file

MARCH = {day: parse_timestamp(f"2024-03-{day:02}") for day in range(1, 32)}


@pytest.fixture
def project(create_project, tmp_path):
    return create_project(tmp_path, ALL_SOURCES)


def load_and_read(project, *span, **bounds):
    load_sources(project)
    return read_stored_events(project, *span, **bounds)


def get_install_rows(events):
    installs = events.installs
    counts = [1] * len(installs.timestamp) if installs.count is None else installs.count
    ids = events.user_ids.take(installs.user).tolist(), events.genres.take(installs.genre).tolist()
    return sorted(zip(*ids, installs.timestamp, counts, strict=True))


def test_empty_database_has_no_events(project):
    events = load_and_read(project)
    assert (
        len(events.user_ids)
        == len(events.reads.timestamp)
        == len(events.installs.timestamp)
        == len(events.catalog.article)
        == 0
    )


def test_span_is_half_open_and_has_only_referenced_ids(project):
    rows = ["early,a,2024-03-02T11:59:59.999999,1", "in,b,2024-03-02T12:00,", "late,c,2024-03-04T12:00,2"]
    write_log_file(project, "reads/1", f"{READS_HEADER},rating", *rows, "in,d,2024-03-03,0")
    events = load_and_read(project, parse_timestamp("2024-03-02T12:00"), parse_timestamp("2024-03-04T12:00"))
    assert events.user_ids.tolist() == ["in"]
    read = events.article_ids.take(events.reads.article).tolist()
    assert dict(zip(read, map(str, events.reads.rating), strict=True)) == {"b": "nan", "d": "0.0"}


def test_catalog_has_articles_of_span_and_text_only_for_recent_ones(project):
    rows = ["old,x,2024-01-01,t", "old-read,x,2024-01-01,t", "new,x,2024-03-05," + "é" * 3000, "next,x,2024-03-09,t"]
    write_log_file(project, "articles/1", "article_id,category,published_at,text", *rows, "bare,x,,t", "bare-old,x,,t")
    reads = [f"u,{article},2024-03-06" for article in ("old-read", "bare", "bare-old", "unknown")]
    write_log_file(project, "reads/1", READS_HEADER, *reads, "u,bare-old,2024-03-01")
    assert get_catalog_rows(
        load_and_read(project, MARCH[3], MARCH[9], MARCH[4]), "published_at", "is_inferred", "text"
    ) == [
        ("bare", MARCH[6], True, "t"),
        ("bare-old", MARCH[1], True, None),
        ("new", MARCH[5], False, "é" * 2000),
        ("old-read", parse_timestamp("2024-01-01"), False, None),
    ]


def test_revision_conflict_is_resolved_by_path_then_line(project):
    header = "article_id,category,updated_at,published_at"
    write_log_file(project, "articles/2", header, "a,Loses,2024-03-02,2024-03-01", "a, WINS ,2024-03-02,2024-03-01")
    load_sources(project)
    write_log_file(project, "articles/1", header, "a,too,2024-03-02,2024-03-01", "a,later,2024-03-03,2024-03-01")
    assert get_catalog_rows(load_and_read(project), "updated_at", "category") == [
        ("a", MARCH[2], "wins"),
        ("a", MARCH[3], "later"),
    ]


def test_read_and_install_join_catalog_rows_loaded_later(project):
    write_log_file(project, "reads/1", READS_HEADER, "u,a,2024-03-02")
    write_log_file(project, "installs/1", "user_id,app_id", "u,p")
    before = load_and_read(project)
    assert (len(before.reads.timestamp), get_catalog_rows(before), get_install_rows(before)) == (1, [], [])
    write_log_file(project, "articles/1", "article_id,category", "a,world")
    write_log_file(project, "apps/1", "app_id,genre,updated_at", "p,Chess,2024-03-04", "p,Board,2024-03-20")
    after = load_and_read(project, until=MARCH[3])
    assert (get_catalog_rows(after, "category"), get_install_rows(after)) == (
        [("a", "world")],
        [("u", "chess", MIN_TIMESTAMP, 1)],
    )


def test_app_genre_change_applies_from_its_timestamp(project):
    write_log_file(
        project,
        "installs/1",
        "user_id,app_id,installed_at",
        "early,p,2024-03-01",
        "late,p,2024-03-06",
        "v,q,2024-03-01",
    )
    genre_changes = ["p,a,2024-03-02", "p,a,2024-03-03", "p,b,2024-03-04", "p,c,2024-03-08", "q,d,2024-03-02"]
    write_log_file(project, "apps/1", "app_id,genre,updated_at", *genre_changes)
    installs = get_install_rows(load_and_read(project))

    def sum_profiles(day):
        counts = Counter()
        for user, genre, timestamp, count in installs:
            counts[user, genre] += count * (timestamp < MARCH[day])
        return {key: count for key, count in counts.items() if count}

    assert sum_profiles(4) == {("early", "a"): 1, ("v", "d"): 1}
    assert sum_profiles(7) == {("early", "b"): 1, ("late", "b"): 1, ("v", "d"): 1}
    assert sum_profiles(9) == {("early", "c"): 1, ("late", "c"): 1, ("v", "d"): 1}


def test_total_deltas_sum_to_latest_total(project):
    write_log_file(
        project, "installs/1", "user_id,genre,count,updated_at", "u,g,5,", "u,g,2,2024-03-02", "u,g,9,2024-03-08"
    )
    assert get_install_rows(load_and_read(project, until=MARCH[8])) == [
        ("u", "g", MIN_TIMESTAMP, 5),
        ("u", "g", MARCH[2], -3),
    ]


def test_ids_are_correct_for_dense_and_sparse_keys(project):
    count = 40_000  # more than two buckets
    write_log_file(project, "articles/1", "article_id,category", *(f"a{index},c{index % 97}" for index in range(count)))
    write_log_file(
        project,
        "reads/1",
        READS_HEADER,
        *(f"u{index},a{index},2024-03-0{1 + (index % 50 == 0)}" for index in range(count)),
    )
    for since, expected in ((MARCH[1], range(count)), (MARCH[2], range(0, count, 50))):
        events = load_and_read(project, since)
        read = events.user_ids.take(events.reads.user).tolist(), events.article_ids.take(events.reads.article).tolist()
        assert sorted(zip(*read, strict=True)) == sorted((f"u{index}", f"a{index}") for index in expected)
        assert get_catalog_rows(events, "category") == sorted((f"a{index}", f"c{index % 97}") for index in expected)


ARTICLES_HEADER = "article_id,category,published_at,updated_at"


@pytest.mark.parametrize(
    ("source", "lines", "last_unchanged_day"),
    [
        ("reads", [READS_HEADER, "v,a,2024-03-12"], 12),
        ("reads", [READS_HEADER, "u,known-late,2024-03-07"], 31),
        ("installs", ["user_id,app_id,genre,installed_at", "u,q,g,2024-03-15"], 15),
        ("installs", ["user_id,app_id,installed_at", "u,p,2024-03-15"], 31),
        ("installs", ["user_id,app_id,installed_at", "u,p,2024-03-02"], 2),
        ("apps", ["app_id,genre", "p,g"], 4),
        ("apps", ["app_id,genre", "nobody-has-it,g"], 31),
        ("articles", [ARTICLES_HEADER, "b,x,2024-03-20,"], 20),
        ("articles", [ARTICLES_HEADER, "known-late,x,2024-03-20,"], 7),
        ("articles", [ARTICLES_HEADER, "a,y,2024-03-05,2024-03-18"], 18),
        ("articles", [ARTICLES_HEADER, "a,y,2024-03-09,"], 5),
        ("articles", [ARTICLES_HEADER, "a,x,2024-03-05,"], 31),
    ],
)
def test_load_changes_data_version_only_for_affected_timestamps(project, source, lines, last_unchanged_day):
    def load_and_fetch_versions():
        load_sources(project)
        with project.database.transaction() as transaction:
            return {day: fetch_data_version(transaction, MARCH[day]) for day in MARCH}

    write_log_file(project, "articles/1", ARTICLES_HEADER, "a,x,2024-03-05,")
    write_log_file(project, "reads/1", READS_HEADER, "u,known-late,2024-03-07")
    write_log_file(project, "installs/1", "user_id,app_id,installed_at", "u,p,2024-03-04")
    before = load_and_fetch_versions()
    write_log_file(project, f"{source}/2", *lines)
    after = load_and_fetch_versions()
    assert [day for day in MARCH if after[day] == before[day]] == list(range(1, last_unchanged_day + 1))
    assert all(after[day].revision >= before[day].revision and after[day].epoch == before[day].epoch for day in MARCH)


def test_unload_starts_new_epoch(project):
    write_log_file(project, "reads/1", READS_HEADER, "u,a,2024-03-07")
    load_sources(project)
    with project.database.transaction() as transaction:
        before = fetch_data_version(transaction, MAX_TIMESTAMP)
    unload_files(project, ["reads/1"])
    with project.database.transaction() as transaction:
        assert fetch_data_version(transaction, MAX_TIMESTAMP).epoch != before.epoch


def test_special_characters_round_trip(project):
    special_strings = ["it's", '"', "\\", "\\.", "%s", "NA", "{a,b}", "新闻 📰", "; DROP TABLE x"]
    for name, part in enumerate((special_strings[:1], special_strings)):  # the second load must look ids up
        rows = (
            {
                "user_id": text,
                "article_id": text,
                "category": text,
                "title": f"{text}\n\\.\r\n\x1f{text}",
                "read_at": "2024-03-01",
            }
            for text in part
        )
        lines = list(map(json.dumps, rows))
        write_log_file(project, f"articles/{name}", *lines)
        write_log_file(project, f"reads/{name}", *lines)
        events = load_and_read(project)
    assert sorted(events.user_ids.tolist()) == sorted(special_strings)
    assert get_catalog_rows(events, "category", "title") == sorted(
        (text, text.lower(), f"{text}\n\\.\r\n {text}") for text in special_strings
    )


def test_both_reader_connections_share_one_snapshot(project):
    write_log_file(project, "articles/1", "article_id,category,published_at", "a,news,2024-03-01")
    load_sources(project)
    with project.database.transaction(snapshot=True) as transaction:
        fetch_data_version(transaction, MAX_TIMESTAMP)
        write_log_file(project, "articles/2", "article_id,category,published_at", "a,sports,2024-03-01")
        write_log_file(project, "installs/1", "user_id,app_id,genre", "u,p,sports")
        load_sources(project)
        events = read_events(transaction, MIN_TIMESTAMP, MAX_TIMESTAMP, MIN_TIMESTAMP)
    assert (get_catalog_rows(events, "category"), len(events.installs.timestamp)) == ([("a", "news")], 0)
