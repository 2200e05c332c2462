import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from ntl_tasks.common.timestamps import HOUR_US, MIN_TIMESTAMP
from ntl_tasks.data.recent_reads import estimate_newest_read


@given(
    hourly_readers=st.sampled_from([60, 500, 20_000]),
    outlier_hours=st.lists(st.floats(1, 20), max_size=5),
)
def test_up_to_five_readers_after_the_cutoff_are_ignored(hourly_readers, outlier_hours):
    times = np.linspace(-6 * HOUR_US, 0, 6 * hourly_readers).astype(np.int64)
    assert estimate_newest_read(np.append(times, (np.array(outlier_hours) * HOUR_US).astype(np.int64))) == 0


def test_low_traffic_site_keeps_its_newest_read():
    assert estimate_newest_read(np.array([-30 * HOUR_US, -29 * HOUR_US, MIN_TIMESTAMP, -HOUR_US])) == -HOUR_US


def test_traffic_that_falls_to_a_tenth_keeps_its_newest_read():
    busy, quiet = np.arange(-HOUR_US, 0, HOUR_US // 1000), np.arange(0, 2 * HOUR_US, HOUR_US // 100)
    assert estimate_newest_read(np.append(busy, quiet)) == quiet[-1]


def test_no_reads_give_min_timestamp():
    assert estimate_newest_read(np.full(3, MIN_TIMESTAMP)) == MIN_TIMESTAMP


def test_three_readers_within_half_an_hour_of_the_cutoff_are_ignored_on_a_small_site():
    times = np.arange(-5 * HOUR_US, 1, HOUR_US // 40)
    assert estimate_newest_read(np.append(times, np.array([10, 19, 28]) * HOUR_US // 60)) == 0
