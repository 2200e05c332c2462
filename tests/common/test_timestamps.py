from datetime import date
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ntl_tasks.common.timestamps import HOUR_US, floor_to_midnight, get_day_end, get_day_start, subtract_days, to_date

ZONES = ["UTC", "Asia/Tokyo", "Asia/Kolkata", "America/Sao_Paulo", "America/Havana", "Europe/Berlin"]


@pytest.mark.parametrize(
    ("zone", "day", "hours"),
    [
        ("Europe/Berlin", date(2024, 3, 31), 23),
        ("Europe/Berlin", date(2024, 10, 27), 25),
        ("America/Sao_Paulo", date(2017, 10, 15), 23),  # starts at 01:00
        ("America/Havana", date(2023, 11, 5), 25),  # has two midnights
    ],
)
def test_day_length_follows_daylight_saving_changes(zone, day, hours):
    assert get_day_end(day, ZoneInfo(zone)) - get_day_start(day, ZoneInfo(zone)) == hours * HOUR_US


@given(st.dates(date(2016, 1, 1), date(2019, 1, 1)), st.sampled_from(ZONES).map(ZoneInfo))
def test_day_boundaries_map_back_to_their_date(day, zone):
    assert to_date(get_day_start(day, zone), zone) == to_date(get_day_end(day, zone) - 1, zone) == day
    assert floor_to_midnight(get_day_end(day, zone) - 1, zone) == get_day_start(day, zone)


def test_subtract_days_maps_a_day_start_to_a_day_start():
    zone = ZoneInfo("America/Sao_Paulo")
    assert subtract_days(get_day_start(date(2017, 10, 15), zone), 3, zone) == get_day_start(date(2017, 10, 12), zone)
