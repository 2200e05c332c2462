from datetime import UTC, date, datetime, timedelta
from zoneinfo import ZoneInfo

import pendulum
import pytest
from airflow.timetables.base import TimeRestriction
from airflow.timetables.interval import CronDataIntervalTimetable

from ntl_tasks.common.timestamps import get_day_end, get_day_start, list_days, to_datetime
from ntl_tasks.errors import NtlError
from ntl_tasks.orchestration.run_date import resolve_run_date

TOKYO = ZoneInfo("Asia/Tokyo")
NOW = datetime(2024, 3, 10, 16, tzinfo=UTC)  # 01:00 on the 11th in Tokyo


@pytest.mark.parametrize(
    ("requested_day", "logical_date", "expected"),
    [
        pytest.param(None, NOW, date(2024, 3, 10), id="the Trigger button"),
        pytest.param("", None, date(2024, 3, 10), id="no date at all"),
        pytest.param("2017-10-05", NOW, date(2017, 10, 5), id="a requested day"),
        pytest.param(None, datetime(2024, 2, 29, 15, tzinfo=UTC), date(2024, 3, 1), id="a logical date"),
    ],
)
def test_manual_run_resolves_to_the_expected_day(requested_day, logical_date, expected):
    assert resolve_run_date(requested_day, logical_date, NOW, TOKYO) == expected


def test_unfinished_requested_day_is_rejected():
    tomorrow = datetime.now(TOKYO).date() + timedelta(days=1)
    with pytest.raises(NtlError, match="has not ended"):
        resolve_run_date(str(tomorrow), None, NOW, TOKYO)


@pytest.mark.parametrize(
    "zone_name",
    # The clocks of São Paulo and Havana skip midnight, and Havana's also repeat it.
    [
        "UTC",
        "Asia/Tokyo",
        "Pacific/Kiritimati",
        "Pacific/Pago_Pago",
        "Europe/Berlin",
        "America/Sao_Paulo",
        "America/Havana",
    ],
)
def test_timetable_schedules_each_day_once_after_it_ends(zone_name):
    zone, days = ZoneInfo(zone_name), list_days(date(2017, 1, 1), date(2017, 12, 31))
    timetable = CronDataIntervalTimetable("0 0 * * *", zone_name)
    bounds = (get_day_start(days[0], zone), get_day_end(days[-1], zone) - 1)
    restriction = TimeRestriction(*(pendulum.instance(to_datetime(bound)) for bound in bounds), catchup=True)
    resolved_days, interval = [], None
    while run := timetable.next_dagrun_info(last_automated_data_interval=interval, restriction=restriction):
        interval = run.data_interval
        resolved_days.append(resolve_run_date(None, run.logical_date, run.run_after, zone))
        assert run.run_after >= to_datetime(get_day_end(resolved_days[-1], zone))
    assert resolved_days == days
