from dataclasses import replace
from datetime import UTC, date, datetime

from ntl_tasks.admin.unload import unload_files
from ntl_tasks.common.timestamps import MAX_TIMESTAMP, MIN_TIMESTAMP
from ntl_tasks.config import read_project_file
from ntl_tasks.pipeline.load import load_sources
from ntl_tasks.store.events.reader import read_genre_profile
from ntl_tasks.store.events.versions import fetch_data_version
from ntl_tasks.store.monitoring import activity
from ntl_tasks.store.monitoring.activity import DailyEventCounts
from tests.support.event_store import run_query
from tests.support.log_files import ALL_SOURCES, READS_HEADER, fetch_rows, parse_timestamp, write_log_file
from tests.support.releases import execute_sql


def test_events_count_once_on_local_day_and_future_read_is_not_newest(create_project, tmp_path):
    project = create_project(tmp_path, 'timezone = "Asia/Kathmandu"\n' + ALL_SOURCES)
    for name in "12":
        write_log_file(
            project, f"reads/{name}", READS_HEADER, "u,a,2024-03-01T23:59", "u,a,2024-03-02T00:00", "u,b,2090-01-01"
        )
    write_log_file(
        project, "installs/1", "user_id,app_id,genre,installed_at", "u,p,g,2024-03-02", "u,p,g,2024-03-03", "u,q,g,"
    )
    write_log_file(project, "articles/1", "article_id,category,published_at", "a,x,2024-03-01")
    load_sources(project)
    midnight = parse_timestamp("2024-03-02T00:00+05:45")
    assert run_query(
        project, activity.fetch_daily_event_counts, project.settings.timezone, date(2024, 3, 1), date(2024, 3, 3)
    ) == [
        DailyEventCounts(date(2024, 3, 1), 1, 0, 1, midnight - 60_000_000, 0, 0),
        DailyEventCounts(date(2024, 3, 2), 1, 1, 0, midnight, 0, 0),
        DailyEventCounts(date(2024, 3, 3), 0, 0, 0, None, 0, 0),
    ]
    assert run_query(project, activity.fetch_newest_read_time) == midnight
    assert run_query(project, activity.fetch_user_reads, "u", MIN_TIMESTAMP, midnight + 1) == [
        ("a", datetime(2024, 3, 1, 18, 15, tzinfo=UTC), None, "x", None)
    ]
    assert run_query(project, read_genre_profile, "u", midnight) == [("g", 1)]


def test_crawler_is_reported_for_local_day_over_limit(create_project, tmp_path, caplog):
    project = create_project(tmp_path, 'timezone = "Asia/Tokyo"\n' + ALL_SOURCES)
    morning, evening = "2024-03-02T01:00", "2024-03-02T23:00"  # on two days in UTC
    write_log_file(
        project,
        "reads/1",
        READS_HEADER,
        *(f"{user},{index},{morning}" for user in ("bot-id", "keen") for index in range(600)),
    )
    load_sources(project)
    write_log_file(
        project, "reads/2", READS_HEADER, *(f"keen,{index},{evening}" for index in range(400)), f"keen,1,{morning}"
    )
    write_log_file(project, "reads/3", READS_HEADER, *(f"bot-id,{index},{evening}" for index in range(401)))
    load_sources(project)
    assert fetch_rows(project, "ntl.crawlers") == [(date(2024, 3, 2), "bot-id", 1001)]
    [day] = run_query(
        project, activity.fetch_daily_event_counts, project.settings.timezone, date(2024, 3, 2), date(2024, 3, 2)
    )
    assert (day.reads, day.crawlers, day.crawler_reads) == (2001, 1, 1001)
    assert "crawlers" in caplog.text
    assert "bot-id" not in caplog.text

    unload_files(project, ["reads/3"])
    assert fetch_rows(project, "ntl.crawlers") == []
    project.file.path.write_text(project.file.path.read_text() + "[history]\ncrawler_reads_per_day = 999")
    load_sources(replace(project, file=read_project_file(project.file.path)))
    assert fetch_rows(project, "ntl.crawlers", "user_id") == [("keen",)]


def test_late_event_outdates_metrics_from_its_day_on(create_project, tmp_path):
    project = create_project(tmp_path, ALL_SOURCES)
    write_log_file(project, "reads/1", READS_HEADER, "u,a,2024-03-01")
    load_sources(project)
    revision = run_query(project, fetch_data_version, MAX_TIMESTAMP).revision
    for day in (1, 2, 3):
        row = f"2024-03-0{day}", f"2024-03-0{day + 1}", revision
        execute_sql(project, "INSERT INTO ntl.evaluated_days (day, ends_at, data_revision) VALUES (%s, %s, %s)", *row)
    write_log_file(project, "reads/2", READS_HEADER, "u,a,2024-03-04")
    load_sources(project)
    assert run_query(project, activity.fetch_outdated_days) == []
    write_log_file(project, "reads/3", READS_HEADER, "u,a,2024-03-08", "u,b,2024-03-02T23:00")
    load_sources(project)
    assert run_query(project, activity.fetch_outdated_days) == [date(2024, 3, 2), date(2024, 3, 3)]


def test_loads_and_rejections_are_summed_by_load_day(create_project, tmp_path):
    project = create_project(tmp_path, ALL_SOURCES)
    write_log_file(project, "reads/1", READS_HEADER, "u,a,2024-03-01", ",a,2024-03-01", ",b,2024-03-01")
    load_sources(project)
    parameters = project.settings.timezone, date(2000, 1, 1), date(2999, 1, 1)
    assert [row[1:] for row in run_query(project, activity.fetch_daily_load_counts, *parameters)] == [
        ("reads", 1, 1, 0, 2)
    ]
    assert [row[1:] for row in run_query(project, activity.fetch_daily_rejection_counts, *parameters)] == [
        ("reads", "user_id is missing", 2)
    ]
