"""The time and memory of every command, and the time of both DAGs and the page under a real Airflow.

The commands use a running PostgreSQL, as they would a team's own server.
"""

import argparse
import os
import time
from datetime import date, datetime, timedelta
from pathlib import Path

from benchmarks.harness import (
    LAST_DAY,
    PRESET_NAMES,
    create_temporary_project,
    fetch_rows,
    find_real_data,
    measure_call,
    measure_ntl,
    prepare_sample,
    print_table,
)
from benchmarks.pipeline import compile_kernels

DEFAULT_DATA = ("demo", "globo", "sparse")
GLOBO_LAST_DAY = date(2017, 10, 12)
HEADER = ["what", "seconds", "peak MB"]


def time_commands(environment, day):
    """Yield a row for each command, in an order in which a user might run them."""
    home = Path(environment["NTL_HOME"])

    def time_command(*arguments, label=None, **variables):
        measurement = measure_ntl(environment | variables, *arguments)
        return [f"ntl {label or arguments[0]}", measurement.seconds, measurement.peak_mb]

    yield time_command("--help")
    yield time_command("init", NTL_CONFIG=str(home / "new.toml"))
    yield time_command("migrate")
    yield time_command("load", "--dry-run", label="load --dry-run")
    yield time_command("load")
    yield time_command("load", label="load, with nothing new")
    yield time_command("run", "--day", day - timedelta(days=1))
    yield time_command("refresh", "--at", f"{day}T12:00")
    yield time_command("run", "--day", day, label="run, the next day")
    for protocol in ("paper", "replay"):
        yield time_command(
            "evaluate", "--protocol", protocol, "--from", day, "--to", day, label=f"evaluate, {protocol}, a day"
        )

    ((user, article),) = fetch_rows(environment, "SELECT user_id, article_id FROM ntl.recommendations LIMIT 1")
    yield time_command("recommend", user)
    yield time_command("explain", user)
    yield time_command("status")
    yield time_command("sql", "SELECT * FROM ntl.metrics")
    yield time_command("report", "--out", home / "report.html")
    yield time_command("pin", article)
    yield time_command("block", article)
    yield time_command("rollback")
    yield time_command("resume")
    measure_ntl(environment, "sql", "--write", "CREATE ROLE app")
    yield time_command("grant", "app")
    yield time_command("forget", user)
    ((file,),) = fetch_rows(environment, "SELECT min(file) FROM ntl.files WHERE source = 'reads'")
    yield time_command("unload", file)


def time_airflow(environment, day):
    """Yield rows for what runs under Airflow, whose memory is spread over many processes."""
    measure_ntl(environment, "load")
    yield ["ntl airflow, setting Airflow up", measure_ntl(environment, "airflow", "dags", "list").seconds, ""]
    yield ["ntl airflow, again", measure_ntl(environment, "airflow", "dags", "list").seconds, ""]
    first, last = day - timedelta(days=2), day - timedelta(days=1)
    yield ["ntl backfill, two days", measure_ntl(environment, "backfill", "--from", first, "--to", last).seconds, ""]
    yield from measure_call(time_dags, environment, day).result


def time_dags(environment, day):
    from ntl_tasks.cli.context import connect_project
    from ntl_tasks.config import read_project_file
    from ntl_tasks.local.airflow import run_airflow

    os.environ.update(environment)
    file, url = read_project_file(Path(environment["NTL_CONFIG"])), environment["NTL_DATABASE_URL"]
    start = time.perf_counter()
    with connect_project(file, url) as project, run_airflow(file, project.database, scheduled=False) as airflow:
        noon = datetime.fromisoformat(f"{day}T12:00").replace(tzinfo=project.settings.timezone)
        return [
            ["starting Airflow, as ntl up does", time.perf_counter() - start, ""],
            ["DAG ntl_refresh", time_dag_run(airflow, "ntl_refresh", logical_date=noon.isoformat()), ""],
            ["DAG ntl_daily", time_dag_run(airflow, "ntl_daily", logical_date=None, conf={"day": str(day)}), ""],
            *time_page(airflow),
        ]


def time_page(airflow):
    """Yield a row for each view. The first request of all imports the page, so it has a row of its own."""
    import httpx

    with httpx.Client(base_url=airflow.url, trust_env=False, timeout=60) as client:
        login = client.post("/auth/token", json={"username": airflow.username, "password": airflow.password})
        client.headers["Authorization"] = f"Bearer {login.json()['access_token']}"
        for label, method, view, form in [
            ("first request", "GET", "health", None),
            ("health", "GET", "health", None),
            ("quality", "GET", "quality", None),
            ("newcomers", "GET", "newcomers", None),
            ("a user", "POST", "user", {"sample": "warm"}),
        ]:
            response = client.request(method, f"/ntl/{view}", data=form).raise_for_status()
            yield [f"page, {label}", response.elapsed.total_seconds(), ""]


def time_dag_run(airflow, dag_id, **request):
    start = time.perf_counter()
    run = airflow.call("POST", f"dags/{dag_id}/dagRuns", {"dag_run_id": "benchmark", **request})
    while run["state"] != "success":
        if run["state"] == "failed":
            raise RuntimeError(f"{dag_id} failed.")
        time.sleep(0.5)
        run = airflow.call("GET", f"dags/{dag_id}/dagRuns/benchmark")
    return time.perf_counter() - start


def time_demo(environment, _):
    directory = Path(environment["NTL_HOME"]) / "demo"
    yield ["ntl demo", measure_ntl(environment, "demo", "--folder", directory).seconds, ""]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", nargs="+", choices=[*PRESET_NAMES, "globo"], default=DEFAULT_DATA)
    parser.add_argument("--without-airflow", action="store_true")
    options = parser.parse_args()
    compile_kernels()
    for name in options.data:
        settings_path, day = (
            (find_real_data(name), GLOBO_LAST_DAY) if name == "globo" else (prepare_sample(name), LAST_DAY)
        )
        if settings_path is None:
            print("\nSkipped Globo: NTL_TEST_DATA is not set.")
            continue
        airflow_parts = [time_airflow, time_demo] if name == "demo" else [time_airflow]
        rows = []
        for time_part in [time_commands] if options.without_airflow else [time_commands, *airflow_parts]:
            with create_temporary_project(settings_path) as environment:
                rows += time_part(environment, day)
        print_table(f"Commands on {name}", HEADER, rows)


if __name__ == "__main__":
    main()
