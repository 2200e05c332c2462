from datetime import date, timedelta
from zoneinfo import ZoneInfo

import pytest

from ntl_tasks.admin.compare import select_evaluation_days
from ntl_tasks.common.timestamps import get_last_finished_day, list_days
from ntl_tasks.errors import NtlError
from tests.support.log_files import READS_HEADER
from tests.support.releases import SOURCES, write_and_load_file

LAST = date(2024, 3, 10)


def load_reads(project, reads_by_day):
    rows = [f"u{user},a,{day}T00:00" for day, read_count in reads_by_day.items() for user in range(read_count)]
    write_and_load_file(project, "reads/a.csv", READS_HEADER, rows)


@pytest.mark.parametrize(
    ("later", "last"),
    [
        ({}, LAST),
        ({"2024-03-19": 1}, LAST),
        ({"2024-03-11": 1, "2024-08-01": 1, "2090-01-01": 10}, LAST),
        ({"2024-03-19": 5}, date(2024, 3, 19)),
    ],
)
def test_the_default_week_ends_at_the_last_complete_day_despite_outliers(create_project, tmp_path, later, last):
    project = create_project(tmp_path, SOURCES)
    load_reads(project, dict.fromkeys(list_days(date(2024, 3, 7), LAST), 10) | later)
    assert select_evaluation_days(project, None, None) == list_days(last - timedelta(days=6), last)
    assert select_evaluation_days(project, LAST, None) == list_days(LAST, last)
    assert select_evaluation_days(project, None, date(2024, 8, 1))[-1] == date(2024, 8, 1)


def test_without_a_finished_day_of_reads_the_week_ends_yesterday(create_project, tmp_path):
    project = create_project(tmp_path, SOURCES)
    with pytest.raises(NtlError, match="No reads are loaded"):
        select_evaluation_days(project, None, None)
    load_reads(project, {"2090-01-01": 10})
    assert select_evaluation_days(project, None, None)[-1] == get_last_finished_day(ZoneInfo("UTC"))
