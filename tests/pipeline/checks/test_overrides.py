"""A forced failure stays accepted when its run is repeated without `force`."""

import pytest

from ntl_tasks.errors import NtlError
from ntl_tasks.pipeline.check import check_day, check_refresh
from ntl_tasks.pipeline.load import load_sources
from tests.support.daily_files import DAY, load_days, shift_day, write_reads
from tests.support.releases import (
    SOURCES,
    build_daily_spec,
    build_refresh_spec,
    fetch_check_outcomes,
    fetch_live_timestamp,
    publish_test_release,
)


@pytest.fixture
def project(create_project, tmp_path):
    return create_project(tmp_path, SOURCES)


@pytest.mark.parametrize("read_counts", [[300, 300, 300, 20], [90, 90, 90, 1100]])
def test_an_override_persists_until_a_new_read_spike(project, read_counts):
    load_days(project, read_counts)
    with pytest.raises(NtlError, match="Check volume failed"):
        check_day(project, DAY)
    check_day(project, DAY, force=True)
    check_day(project, DAY)
    assert fetch_check_outcomes(project, build_daily_spec())["volume"] == "overridden"
    check_refresh(project, build_refresh_spec(9))

    write_reads(project, DAY, 4000, suffix="-spike")
    load_sources(project)
    with pytest.raises(NtlError, match="fails its volume check"):
        check_refresh(project, build_refresh_spec(9))
    with pytest.raises(NtlError, match=f"Check volume failed.*`day` set to {DAY}"):
        check_day(project, DAY)


def test_a_forced_day_without_reads_stays_accepted_after_later_days_arrive(project):
    load_days(project, [300, 300, 300, 0])
    check_day(project, DAY, force=True)
    write_reads(project, shift_day(1), 300)
    load_sources(project)
    check_day(project, DAY)
    assert fetch_check_outcomes(project, build_daily_spec())["volume"] == "overridden"


def test_a_forced_release_is_published_again_but_not_with_another_failure(project):
    many = [f"a{number}" for number in range(300)]
    publish_test_release(project, build_daily_spec(2), many, {"ann": many})
    publish_test_release(project, build_daily_spec(3), ["a1"], {"ann": ["a1"]}, force=True)
    publish_test_release(project, build_daily_spec(3), ["a1"], {"ann": ["a1"]})
    assert (fetch_live_timestamp(project), fetch_check_outcomes(project, build_daily_spec(3))["candidates"]) == (
        build_daily_spec(3).as_of,
        "overridden",
    )
    with pytest.raises(NtlError, match="Check lists failed"):
        publish_test_release(project, build_daily_spec(3), ["a1"], {"ann": []})
