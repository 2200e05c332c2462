"""block and pin, rollback and resume, forget."""

from datetime import UTC, datetime, timedelta

import pytest

from ntl_tasks.admin import editorial
from ntl_tasks.errors import NtlError
from tests.support.releases import (
    SOURCES,
    build_daily_spec,
    execute_sql,
    fetch_live_timestamp,
    fetch_recommendations,
    publish_test_release,
    write_and_load_file,
)

ARTICLES = ["a1", "b1", "b2", "c1"]


@pytest.fixture
def project(create_project, tmp_path):
    project = create_project(tmp_path, 'timezone = "Asia/Tokyo"\n' + SOURCES)
    write_and_load_file(
        project, "articles/a.csv", "article_id,category,title", [f"{a},{a[0]},About {a}" for a in ARTICLES]
    )
    publish_test_release(project, build_daily_spec(), ARTICLES, {"ann": ARTICLES[::-1]})
    return project


def test_block_is_applied_listed_and_undone(project, ntl):
    ntl(project, "block", "a1")
    ntl(project, "block", "--category", " B")
    assert fetch_recommendations(project, "ann") == ["c1"]
    assert "About a1" in ntl(project, "block", "--list").stdout
    ntl(project, "block", "--undo", "--category", "b")
    assert fetch_recommendations(project, "ann") == ["c1", "b2", "b1"]


def test_pin_is_applied_listed_and_undone(project, ntl):
    ntl(project, "pin", "a1", "--rank", "2", "--until", "2099-01-01T09:00")
    assert fetch_recommendations(project, "ann") == ["c1", "a1", "b2", "b1"]
    assert execute_sql(project, "SELECT until = '2099-01-01T00:00Z' FROM ntl.pins") == [(True,)]
    assert "About a1" in ntl(project, "pin").stdout
    ntl(project, "pin", "a1", "--undo")
    assert fetch_recommendations(project, "ann") == ARTICLES[::-1]


def test_invalid_rule_raises_and_changes_nothing(project):
    soon = datetime.now(UTC) + timedelta(hours=1)
    editorial.block_article(project, "c1")
    for action, message in [
        (lambda: editorial.block_category(project, "bb"), "Did you mean b"),
        (lambda: editorial.remove_block(project, "a1", None), "no block on article a1"),
        (lambda: editorial.unpin_article(project, "a1"), "not pinned"),
        (lambda: editorial.pin_article(project, "c1", 1, soon), "blocked or withdrawn"),
        (lambda: editorial.pin_article(project, "a1", 1, soon - timedelta(days=1)), "has passed"),
    ]:
        with pytest.raises(NtlError, match=message):
            action()
    assert execute_sql(project, "TABLE ntl.pins") == []
    assert "not been loaded" in editorial.block_article(project, "yet-to-come")


def test_status_reports_rollback_until_resume(project, ntl):
    publish_test_release(project, build_daily_spec(1), ARTICLES, {"ann": ARTICLES})
    ntl(project, "rollback", "--to", 1)
    assert fetch_live_timestamp(project) == build_daily_spec(0).as_of
    assert "A rollback has held release 1" in ntl(project, "status").stdout
    ntl(project, "resume")
    assert fetch_live_timestamp(project) == build_daily_spec(1).as_of


def test_forget_applies_immediately_and_does_not_print_the_id(project, ntl):
    process = ntl(project, "forget", "ann")
    assert fetch_recommendations(project, "ann") == ARTICLES
    assert "ann" not in process.stdout + process.stderr
