"""After any sequence of loads, overwrites, unloads and erasures, the event store equals a reference model."""

from collections import Counter
from datetime import UTC, date, datetime, timedelta

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ntl_tasks.admin.unload import unload_files
from ntl_tasks.common.timestamps import MAX_TIMESTAMP, to_timestamp
from ntl_tasks.ingest import omissions
from ntl_tasks.pipeline.load import load_sources
from ntl_tasks.store.events import writer
from ntl_tasks.store.events.erasure import erase_user_events
from ntl_tasks.store.events.reader import read_genre_profile
from ntl_tasks.store.events.records import EMPTY_RECORDS
from ntl_tasks.store.monitoring.activity import fetch_daily_event_counts
from tests.support.event_store import read_stored_events, run_query
from tests.support.log_files import ALL_SOURCES, READS_HEADER, fetch_rows, write_log_file
from tests.support.project_reset import reset_project

TIMES = [datetime(2024, 3, 1, 22, tzinfo=UTC) + timedelta(hours=hours) for hours in (0, 1, 3, 30)]
users, items, times = st.sampled_from("uvw"), st.sampled_from("ab"), st.sampled_from(TIMES)
genres, nullable_times = st.sampled_from(["chess", "music", "news"]), st.none() | st.sampled_from(TIMES[:2])
# By path prefix: the header and the strategy for a row.
FORMATS = {
    "reads/": (f"{READS_HEADER},rating", st.tuples(users, items, times, st.sampled_from([None, 0.0, 4.5]))),
    "installs/": ("user_id,app_id,installed_at,genre", st.tuples(users, items, nullable_times, st.none() | genres)),
    "installs/total-": ("user_id,genre,updated_at,count", st.tuples(users, genres, nullable_times, st.integers(0, 2))),
    "apps/": ("app_id,updated_at,genre", st.tuples(items, nullable_times, genres)),
    "articles/": (
        "article_id,updated_at,category,withdrawn_at",
        st.tuples(items, nullable_times, genres, nullable_times),
    ),
}


def build_step_strategy(prefixes):
    """A step is a list of (action, path or user, argument), which one load follows."""
    paths = {prefix: [prefix + digit for digit in "123"] for prefix in prefixes}
    writes = [
        st.tuples(st.just("write"), st.sampled_from(paths[prefix]), st.lists(FORMATS[prefix][1], max_size=6))
        for prefix in prefixes
    ]
    any_path = st.sampled_from([path for prefix in prefixes for path in paths[prefix]])
    removals = [st.tuples(st.just("unload"), any_path, st.booleans()), st.tuples(st.just("erase"), users, st.none())]
    batch = st.lists(st.one_of(writes), min_size=1, max_size=3, unique_by=lambda write: write[1])
    return st.lists(st.one_of(batch, batch, batch, *map(st.tuples, removals)), min_size=3, max_size=8)


def run_steps(project, steps):
    """Return the rows that should remain, by prefix, in ascending priority."""
    contents, versions_by_path, erased_users, unloaded = {}, {}, set(), []
    for step in steps:
        for action, target, argument in step:
            prefix = target[:-1]
            if action == "write":
                lines = (",".join("" if value is None else str(value) for value in row) for row in argument)
                write_log_file(project, target, FORMATS[prefix][0], *lines)
                versions = versions_by_path.setdefault(target, [])
                is_unloaded = (prefix, argument) in unloaded and argument not in versions
                if contents.get(target) != argument and not is_unloaded:
                    versions[:] = [*(rows for rows in versions if argument[: len(rows)] != rows), argument]
                contents[target] = argument
            elif action == "unload" and target in contents:
                unload_files(project, [target], earlier=argument)
                versions, current = versions_by_path[target], contents[target]
                removed = [rows for rows in versions if rows != current] if argument else [current]
                unloaded += [(prefix, rows) for rows in removed]
                versions[:] = [rows for rows in versions if (rows == current) == argument]
            elif action == "erase":
                erased_users.add(target)
                with project.database.transaction() as transaction:
                    erase_user_events(transaction, [target])
        load_sources(project)
    remaining = {prefix: [] for prefix in FORMATS}
    for path, versions in sorted(versions_by_path.items()):
        remaining[path[:-1]] += [row for rows in versions for row in rows if row[0] not in erased_users]
    return remaining


def select_latest(rows, key_length):
    """For each key, return the row with the latest time, which is the field after the key. The last row wins a tie."""
    return {row[:key_length]: row for row in sorted(rows, key=lambda row: row[key_length] or TIMES[0] - timedelta(1))}


def compute_expected_installs(rows):
    first, apps = {}, select_latest(rows["apps/"], 1)
    for row in sorted(rows["installs/"], key=lambda row: (-to_timestamp(row[2]) if row[2] else 0, row[3] is not None)):
        first[row[:2]] = row
    totals = select_latest(rows["installs/total-"], 2).values()
    return [
        *((user, app, genre or apps.get((app,), [None])[-1], 1, time) for user, app, time, genre in first.values()),
        *((user, None, genre, count, time) for user, genre, time, count in totals),
    ]


def sum_profiles(events, as_of):
    installs, profiles = events.installs, Counter()
    users, genres = events.user_ids.take(installs.user).tolist(), events.genres.take(installs.genre).tolist()
    for index, key in enumerate(zip(users, genres, strict=True)):
        if installs.timestamp[index] < as_of:
            profiles[key] += 1 if installs.count is None else installs.count[index]
    return +profiles


def fetch_profiles(transaction, as_of):
    return {(user, genre): apps for user in "uvw" for genre, apps in read_genre_profile(transaction, user, as_of)}


@pytest.fixture(scope="module")
def shared_project(create_project, tmp_path_factory):
    return create_project(tmp_path_factory.mktemp("writer"), ALL_SOURCES)


@pytest.mark.parametrize(
    "prefixes", [["reads/"], ["installs/", "apps/"], ["installs/total-"], ["articles/", "reads/"]], ids=" ".join
)
@settings(max_examples=15)
@given(data=st.data())
def test_store_equals_reference_model_after_any_steps(shared_project, prefixes, data):
    project = reset_project(shared_project, ALL_SOURCES)
    with pytest.MonkeyPatch.context() as patch:
        flushes_each_batch = data.draw(st.booleans())
        patch.setattr(writer.EventWriter, "_is_buffer_full", lambda _: flushes_each_batch)
        patch.setattr(omissions, "_find_dropped_rows", lambda *_: EMPTY_RECORDS)  # test_withdrawals.py covers them
        rows = run_steps(project, data.draw(build_step_strategy(prefixes)))

    reads = {row[:3]: row for row in sorted(rows["reads/"], key=lambda row: row[3] is not None)}
    assert fetch_rows(project, "ntl.reads") == sorted(reads.values(), key=repr)
    installs = compute_expected_installs(rows)
    assert fetch_rows(project, "ntl.installs") == sorted(installs, key=repr)
    articles = [
        (article, category, min((time for _, item, time in reads if item == article), default=None), withdrawn_at)
        for article, _, category, withdrawn_at in select_latest(rows["articles/"], 1).values()
    ]
    assert fetch_rows(project, "ntl.articles", "article_id, category, published_at, withdrawn_at") == sorted(articles)
    assert fetch_rows(project, "ntl_data.withdrawn") == sorted((row[0], row[3]) for row in articles if row[3])

    days = run_query(project, fetch_daily_event_counts, project.settings.timezone, date(2024, 3, 1), date(2024, 3, 3))
    assert {day.day: day.reads for day in days if day.reads} == Counter(time.date() for _, _, time in reads)
    events = read_stored_events(project)
    columns = events.user_ids.take(events.reads.user), events.article_ids.take(events.reads.article)
    actual_reads = zip(*(column.tolist() for column in (*columns, events.reads.timestamp)), strict=True)
    assert sorted(actual_reads) == sorted((user, article, to_timestamp(time)) for user, article, time in reads)

    # The profiles agree with the view ntl.installs, and reading one user agrees with reading all.
    expected_profiles = Counter()
    for user, _, genre, count, _ in installs:
        expected_profiles[user, genre] += count if genre else 0
    assert sum_profiles(events, MAX_TIMESTAMP) == +expected_profiles
    for as_of in (*map(to_timestamp, TIMES[:2]), MAX_TIMESTAMP):
        assert run_query(project, fetch_profiles, as_of) == sum_profiles(events, as_of)
