"""The `publish` task: release checks, the switch of the live release, rollbacks and release retention."""

from contextlib import nullcontext
from dataclasses import replace

import numpy as np
import pytest

from ntl_tasks.admin.rollback import resume_publishing, roll_back_release
from ntl_tasks.errors import NtlError
from ntl_tasks.pipeline.publish import publish_lists
from ntl_tasks.store.releases.lifecycle import delete_expired_releases
from tests.support.releases import (
    SOURCES,
    build_daily_spec,
    build_refresh_spec,
    build_test_release,
    execute_sql,
    fetch_check_outcomes,
    fetch_current_version,
    fetch_live_timestamp,
    fetch_recommendations,
    publish_test_release,
    replace_settings,
    write_and_load_file,
)

FEW_ARTICLES = ["a1", "b1"]
MANY_ARTICLES = [f"a{number}" for number in range(300)]
TOML = SOURCES + "[retention]\ndaily_releases = 3\nrefresh_releases = 2\n"


@pytest.fixture
def project(create_project, tmp_path):
    return create_project(tmp_path, TOML)


def publish_few(project, *specs):
    for spec in specs:
        publish_test_release(project, spec, FEW_ARTICLES, {"ann": FEW_ARTICLES})


def fetch_retained_hours(project):
    return [
        row.hour
        for row in execute_sql(
            project, "SELECT extract(epoch FROM as_of - '2024-03-10Z') / 3600 AS hour FROM ntl.releases ORDER BY 1"
        )
    ]


def test_the_release_with_the_latest_as_of_is_live_in_any_publish_order(project):
    publish_few(project, build_daily_spec(1), build_refresh_spec(30), build_daily_spec(0), build_refresh_spec(25))
    assert fetch_live_timestamp(project) == build_refresh_spec(30).as_of


def test_the_newer_release_of_one_as_of_is_live_and_can_be_rolled_back(project):
    publish_few(project, build_daily_spec())
    publish_test_release(
        replace_settings(project, "seed = 1\n" + TOML), build_daily_spec(), FEW_ARTICLES, {"ann": FEW_ARTICLES[::-1]}
    )
    assert fetch_recommendations(project, "ann") == ["b1", "a1"]
    roll_back_release(project)
    assert fetch_recommendations(project, "ann") == ["a1", "b1"]


def test_running_a_day_again_keeps_one_release_of_it(project):
    publish_few(project, build_daily_spec(), build_daily_spec(), build_daily_spec())
    assert execute_sql(project, "SELECT release_id, is_live FROM ntl.releases") == [(3, True)]


def test_refreshes_and_backfills_do_not_evict_daily_releases(project):
    publish_few(
        project,
        build_daily_spec(0),
        build_daily_spec(1),
        build_daily_spec(2),
        *map(build_refresh_spec, range(49, 54)),
        build_daily_spec(-9),
        build_daily_spec(-8),
        build_refresh_spec(1),
    )
    assert fetch_retained_hours(project) == [0, 24, 48, 52, 53]


def test_pruning_deletes_all_rows_of_an_expired_release(project):
    publish_few(project, *map(build_daily_spec, range(5)))
    assert delete_expired_releases(project.database) == 2
    for table in ("releases", "user_recommendations", "candidates", "reasons"):
        assert execute_sql(project, f"SELECT DISTINCT release_id FROM ntl_data.{table} ORDER BY 1") == [
            (3,),
            (4,),
            (5,),
        ]


def test_a_rollback_holds_against_new_releases_and_pruning_until_resumed(project):
    publish_few(project, build_daily_spec(0), build_daily_spec(1), build_daily_spec(2))
    assert roll_back_release(project).release_id == 2
    assert roll_back_release(project).release_id == 1
    publish_few(project, *map(build_daily_spec, range(3, 7)))
    delete_expired_releases(project.database)
    assert (fetch_live_timestamp(project), fetch_recommendations(project, "ann")) == (
        build_daily_spec(0).as_of,
        FEW_ARTICLES,
    )
    assert resume_publishing(project).release_id == 7
    assert resume_publishing(project) is None
    publish_few(project, build_daily_spec(7))
    assert fetch_live_timestamp(project) == build_daily_spec(7).as_of


def test_a_rollback_without_a_matching_release_raises(project):
    with pytest.raises(NtlError, match="No release has been published"):
        roll_back_release(project)
    publish_few(project, build_daily_spec(), build_refresh_spec(0))
    with pytest.raises(NtlError, match="No release before"):
        roll_back_release(project)
    with pytest.raises(NtlError, match="Choose from: 2, 1"):
        roll_back_release(project, 9)


def insert_nan_score(metadata, batch):
    return metadata, replace(batch, lists=replace(batch.lists, scores=np.array([[1, np.nan]])))


def clear_list(metadata, batch):
    return metadata, replace(batch, lists=replace(batch.lists, candidates=np.full((1, 2), -1, np.int32)))


def drop_user(metadata, batch):
    return replace(metadata, known_user_count=2), batch


@pytest.mark.parametrize(
    ("corrupt", "check"), [(insert_nan_score, "scores"), (clear_list, "lists"), (drop_user, "lists")]
)
def test_a_failed_check_is_stored_and_leaves_the_live_release_unless_forced(project, corrupt, check):
    publish_few(project, build_daily_spec(0))
    metadata, (batch,) = build_test_release(build_daily_spec(1), FEW_ARTICLES, {"ann": FEW_ARTICLES})
    metadata, batch = corrupt(metadata, batch)
    arguments = (project, build_daily_spec(1), metadata, [batch], fetch_current_version(project, build_daily_spec(1)))

    with pytest.raises(NtlError, match=f"Check {check} failed.*ntl run --day 2024-03-10 --force"):
        publish_lists(*arguments)
    assert (fetch_live_timestamp(project), fetch_check_outcomes(project, build_daily_spec(1))[check]) == (
        build_daily_spec(0).as_of,
        "failed",
    )
    assert execute_sql(project, "SELECT DISTINCT release_id FROM ntl_data.user_recommendations") == [(1,)]

    publish_lists(*arguments, force=True)
    assert execute_sql(project, "SELECT checks ->> %s FROM ntl.releases WHERE is_live", check) == [("overridden",)]


@pytest.mark.parametrize(
    ("articles", "lists", "message"),
    [
        (FEW_ARTICLES, {f"u{n}": FEW_ARTICLES for n in range(300)}, "2 candidates"),
        ([], {}, "0 candidates"),
        (MANY_ARTICLES, {"ann": MANY_ARTICLES}, "1 known users"),
    ],
)
def test_collapsed_coverage_fails_but_not_for_an_earlier_day(project, articles, lists, message):
    publish_test_release(
        project, build_daily_spec(2), MANY_ARTICLES, {f"u{n}": [article] for n, article in enumerate(MANY_ARTICLES)}
    )
    with pytest.raises(NtlError, match=message):
        publish_test_release(project, build_daily_spec(3), articles, lists)
    publish_test_release(project, build_daily_spec(1), articles, lists)
    assert fetch_live_timestamp(project) == build_daily_spec(2).as_of


@pytest.mark.parametrize(("last_saturday", "should_pass"), [(0, True), (3, True), (300, False)])
def test_a_saturday_with_few_articles_passes_unless_the_last_had_many(project, last_saturday, should_pass):
    rows = [f"old{n},news,2024-03-02T12:00" for n in range(last_saturday)]
    write_and_load_file(project, "articles/a.csv", "article_id,category,published_at", rows)
    publish_test_release(project, build_daily_spec(-1), MANY_ARTICLES, {"ann": FEW_ARTICLES[:1]})
    with nullcontext() if should_pass else pytest.raises(NtlError, match="2 candidates"):
        publish_test_release(project, build_daily_spec(0), FEW_ARTICLES, {"ann": FEW_ARTICLES})
    assert fetch_live_timestamp(project) == build_daily_spec(0 if should_pass else -1).as_of


def test_coverage_warns_when_all_users_get_the_same_list(project):
    publish_test_release(
        project, build_daily_spec(0), MANY_ARTICLES, {f"u{n}": [article] for n, article in enumerate(MANY_ARTICLES)}
    )
    publish_test_release(project, build_daily_spec(1), MANY_ARTICLES, {f"u{n}": MANY_ARTICLES[:2] for n in range(300)})
    assert (fetch_live_timestamp(project), fetch_check_outcomes(project, build_daily_spec(1))["coverage"]) == (
        build_daily_spec(1).as_of,
        "warned",
    )


@pytest.mark.parametrize("force", [False, True])
def test_a_small_sites_day_without_candidates_warns_and_publishes_nothing(project, force):
    publish_few(project, build_daily_spec(0))
    publish_test_release(project, build_daily_spec(1), [], {}, force=force)
    assert (fetch_retained_hours(project), fetch_check_outcomes(project, build_daily_spec(1))) == (
        [0],
        {"candidates": "warned"},
    )


def test_few_candidates_fail_a_refresh_only_while_reads_arrive(project):
    tuesday_evening = build_refresh_spec(48 + 18)
    publish_test_release(project, build_daily_spec(2), MANY_ARTICLES, {"ann": MANY_ARTICLES})
    publish_test_release(project, tuesday_evening, MANY_ARTICLES[:60], {"ann": FEW_ARTICLES[:1]})
    publish_test_release(project, build_refresh_spec(48 + 22), MANY_ARTICLES[:20], {"ann": FEW_ARTICLES[:1]})
    assert (fetch_live_timestamp(project), fetch_check_outcomes(project, build_refresh_spec(48 + 22))) == (
        tuesday_evening.as_of,
        {"candidates": "warned"},
    )

    write_and_load_file(project, "reads/a.csv", "user_id,article_id,read_at", ["ann,a1,2024-03-12T21:00"])
    with pytest.raises(NtlError, match="20 candidates"):
        publish_test_release(project, build_refresh_spec(48 + 22), MANY_ARTICLES[:20], {"ann": FEW_ARTICLES[:1]})


def test_a_release_without_users_serves_the_default_list(project):
    publish_test_release(project, build_daily_spec(), FEW_ARTICLES, {})
    assert fetch_recommendations(project, "ann") == FEW_ARTICLES
