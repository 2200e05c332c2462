"""The real commands on a real scheduler. The tests of a class share one Airflow, since it is slow to start."""

import signal
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace
from zoneinfo import ZoneInfo

import pytest

from ntl_tasks.common.timestamps import get_day_end, get_day_start, get_last_finished_day, to_datetime
from ntl_tasks.synthetic import TINY, write_sample
from tests.support.airflow_runs import (
    assert_on_loopback,
    list_dag_runs,
    list_processes_in,
    list_task_instances,
    run_ntl_in,
    start_ntl_up,
    wait_for_final_state,
    wait_until,
)

# Never UTC, and never so near midnight that yesterday changes during a test.
ZONE = ZoneInfo("Asia/Tokyo" if datetime.now(UTC).hour != 14 else "America/Sao_Paulo")
YESTERDAY = get_last_finished_day(ZONE)
MISSING_DAY = YESTERDAY - timedelta(days=2)
NOTIFIER = """
from airflow.sdk import BaseNotifier

class ToFile(BaseNotifier):
    template_fields = ("text",)

    def __init__(self, path, text):
        super().__init__()
        self.path, self.text = path, text

    def notify(self, context):
        with open(self.path, "a") as file:
            print(self.text, file=file)
"""


def write_project(directory, pipeline="", extra_settings=""):
    settings = write_sample(directory, TINY, last_day=YESTERDAY, timezone=ZONE.key)
    distant_schedule = f'refresh_schedule = "0 {(datetime.now(ZONE).hour + 12) % 24} * * *"'
    settings.write_text(f"{settings.read_text()}\n[pipeline]\n{distant_schedule}\n{pipeline}\n{extra_settings}")


def fetch_column(directory, query):
    return run_ntl_in(directory, "sql", query).stdout.splitlines()[1:]


def fetch_live_as_of(directory):
    (seconds,) = fetch_column(directory, "SELECT extract(epoch FROM as_of) FROM ntl.releases WHERE is_live")
    return datetime.fromtimestamp(float(seconds), UTC)


def trigger_run(airflow, dag_id="ntl_daily", **conf):
    """Send the request of the UI's Trigger button."""
    return airflow.call("POST", f"dags/{dag_id}/dagRuns", {"logical_date": datetime.now(UTC).isoformat(), "conf": conf})


@pytest.mark.parametrize(
    ("first", "last", "message"),
    [("2024-01-02", "2024-01-01", "is after"), ("2024-01-01", "2999-01-01", "has not ended")],
)
def test_backfill_of_an_invalid_range_is_rejected_before_airflow_starts(tmp_path, first, last, message):
    (tmp_path / "ntl.toml").touch()
    result = run_ntl_in(tmp_path, "backfill", "--from", first, "--to", last, check=False)
    assert result.returncode == 1
    assert message in result.stderr
    assert not (tmp_path / ".ntl/airflow").exists()


@pytest.mark.slow
class TestUp:
    @pytest.fixture(scope="class")
    @staticmethod
    def up(tmp_path_factory):
        directory = tmp_path_factory.mktemp("up")
        (directory / "to_file.py").write_text(NOTIFIER)
        arguments = f'{{ path = "{directory}/notified", text = "{{{{ ti.task_id }}}}: {{{{ exception }}}}" }}'
        write_project(
            directory, f'notifier = "to_file.ToFile"\nnotifier_arguments = {arguments}', "[checks]\nwait_hours = 0.05"
        )
        (directory / f"reads/{YESTERDAY}.csv").rename(directory / "late.csv")
        (directory / f"reads/{MISSING_DAY}.csv").unlink()
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("PYTHONPATH", str(directory), prepend=":")
            with start_ntl_up(directory) as (process, airflow):
                yield SimpleNamespace(directory=directory, process=process, airflow=airflow)

    def test_scheduler_starts_yesterday_and_reschedules_until_its_logs_arrive(self, up):
        (run,) = wait_until(lambda: list_dag_runs(up.airflow))
        assert run["dag_run_id"].startswith(f"scheduled__{YESTERDAY}T")
        assert datetime.fromisoformat(run["logical_date"]) == to_datetime(get_day_start(YESTERDAY, ZONE))
        wait_until(lambda: any(task["state"] == "up_for_reschedule" for task in list_task_instances(up.airflow, run)))
        (up.directory / "late.csv").rename(up.directory / f"reads/{YESTERDAY}.csv")
        assert wait_for_final_state(up.airflow, run) == "success"
        assert fetch_live_as_of(up.directory) == to_datetime(get_day_end(YESTERDAY, ZONE))
        assert fetch_column(up.directory, "SELECT DISTINCT day FROM ntl.metrics") == [str(YESTERDAY)]

    def test_nothing_listens_beyond_loopback(self, up):
        assert_on_loopback(list_processes_in(up.directory))

    def test_second_up_prints_the_url_of_the_first(self, up):
        assert up.airflow.url in run_ntl_in(up.directory, "up", check=False).stderr

    def test_airflow_cli_lists_the_projects_runs(self, up):
        result = run_ntl_in(up.directory, "airflow", "dags", "list-runs", "ntl_daily", "-o", "plain")
        assert "scheduled__" in result.stdout

    def test_unfinished_day_fails_without_a_retry_and_calls_the_notifier(self, up):
        run = trigger_run(up.airflow, day=str(YESTERDAY + timedelta(days=2)))
        assert wait_for_final_state(up.airflow, run) == "failed"
        assert [task["try_number"] for task in list_task_instances(up.airflow, run) if task["state"] == "failed"] == [1]
        notified = wait_until(lambda: (up.directory / "notified").exists() and (up.directory / "notified").read_text())
        assert notified.startswith(f"load: {YESTERDAY + timedelta(days=2)} has not ended")

    def test_backfill_reuses_the_running_airflow_and_reports_a_failed_day(self, up):
        failed = run_ntl_in(up.directory, "backfill", "--from", MISSING_DAY, "--to", MISSING_DAY, check=False)
        assert failed.returncode == 1
        assert f"{MISSING_DAY}, check: " in failed.stderr
        assert "Starting Airflow" not in failed.stderr
        assert list_dag_runs(up.airflow)[0]["dag_run_id"].startswith(f"backfill__{MISSING_DAY}T")
        assert list_dag_runs(up.airflow)[0]["note"] == f"Day {MISSING_DAY} ({ZONE.key})"

    def test_refresh_publishes_as_of_its_logical_date(self, up):
        run = trigger_run(up.airflow, "ntl_refresh")
        assert wait_for_final_state(up.airflow, run) == "success"
        latest = fetch_column(
            up.directory, "SELECT DISTINCT extract(epoch FROM as_of) FROM ntl.checks WHERE kind = 'refresh'"
        )
        assert [float(seconds) for seconds in latest] == [datetime.fromisoformat(run["logical_date"]).timestamp()]

    def test_ctrl_c_in_the_middle_of_a_run_leaves_no_process(self, up):
        run = trigger_run(up.airflow)
        wait_until(
            lambda: any(task["state"] == "running" for task in list_task_instances(up.airflow, run)), poll_seconds=0.2
        )
        up.process.send_signal(signal.SIGINT)
        assert up.process.wait(timeout=120) == 0
        assert list_processes_in(up.directory) == []

    def test_forced_backfill_reruns_the_failed_day_and_not_the_interrupted_run(self, up):
        run_ntl_in(up.directory, "sql", "--write", "DELETE FROM ntl.steps")
        run_ntl_in(up.directory, "backfill", "--from", MISSING_DAY, "--to", MISSING_DAY, "--force")
        run_ids = fetch_column(up.directory, "SELECT DISTINCT run_id FROM ntl.steps")
        assert [run_id[:8] for run_id in run_ids] == ["backfill"]
        overridden_days = fetch_column(up.directory, "SELECT DISTINCT day FROM ntl.checks WHERE outcome = 'overridden'")
        assert overridden_days == [str(MISSING_DAY)]
        assert list_processes_in(up.directory) == []


@pytest.mark.slow
def test_backfill_of_the_globo_log_matches_an_independent_implementation(real_data_directory, tmp_path, monkeypatch):
    monkeypatch.setenv("NTL_CONFIG", str(real_data_directory / "globo/ntl.toml"))
    monkeypatch.setenv("NTL_HOME", str(tmp_path / "home"))
    run_ntl_in(tmp_path, "backfill", "--from", "2017-10-05", "--to", "2017-10-12")
    ndcg_clause = "FROM ntl.metrics WHERE protocol = 'paper' AND metric = 'ndcg'"
    users = fetch_column(tmp_path, f"SELECT users {ndcg_clause} AND model = 'ntl_c1' ORDER BY day")
    assert list(map(int, users)) == [9086, 7573, 4119, 3472, 9103, 6505, 4933, 2646]
    for model, expected in {"random": 0.030, "poprank_c1": 0.057, "ntl_c1": 0.067}.items():
        (ndcg,) = fetch_column(tmp_path, f"SELECT sum(value * users) / sum(users) {ndcg_clause} AND model = '{model}'")
        assert float(ndcg) == pytest.approx(expected, abs=0.003)
    assert fetch_column(tmp_path, "SELECT DISTINCT outcome FROM ntl.checks") == ["passed"]
    assert fetch_live_as_of(tmp_path) == datetime.fromisoformat("2017-10-13T00:00-03:00")
    assert fetch_column(
        tmp_path, "SELECT count(*) FROM ntl.recommend((SELECT min(user_id) FROM ntl.recommendations))"
    ) == ["15"]
