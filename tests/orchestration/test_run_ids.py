from datetime import date, timedelta

import pendulum
import pytest
from airflow.serialization.serialized_objects import DagSerialization
from airflow.utils.types import DagRunType

from ntl_tasks.common.timestamps import get_day_end, get_day_start, list_days, to_datetime
from ntl_tasks.orchestration.run_date import resolve_run_date
from tests.support.task_context import parse_dag


# The clocks of São Paulo and Havana skip midnight, and Havana's also repeat it.
@pytest.mark.parametrize("zone_name", ["UTC", "Pacific/Kiritimati", "America/Sao_Paulo", "America/Havana"])
def test_scheduled_and_backfill_run_ids_contain_the_local_day(create_project, tmp_path, monkeypatch, zone_name):
    project = create_project(tmp_path, f'timezone = "{zone_name}"')
    dag = DagSerialization.from_dict(DagSerialization.to_dict(parse_dag("ntl_daily", project, monkeypatch)))
    zone, days = project.settings.timezone, list_days(date(2017, 1, 1), date(2017, 12, 31))
    infos = dag.iter_dagrun_infos_between(
        to_datetime(get_day_start(days[0], zone)), to_datetime(get_day_start(days[-1], zone))
    )
    for day, info in zip(days, infos, strict=True):
        stored_run_after = info.run_after.in_timezone(pendulum.UTC)
        run_id = dag.timetable.generate_run_id(
            run_type=DagRunType.SCHEDULED, run_after=stored_run_after, data_interval=info.data_interval
        )
        assert run_id.startswith(f"scheduled__{day}T23:59:59")
        assert info.run_after.isoformat().startswith(f"{day}T23:59:59")  # the suffix of a backfill run's id
        assert stored_run_after + timedelta(seconds=1) == to_datetime(get_day_end(day, zone))
        assert resolve_run_date(None, info.logical_date, stored_run_after, zone) == day
