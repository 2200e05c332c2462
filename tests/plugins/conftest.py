from dataclasses import replace

import pytest

from ntl_tasks.pipeline.context import RunIdentity
from ntl_tasks.pipeline.runner import run_day
from tests.support.dashboard_data import DAYS, SETTINGS, write_site
from tests.support.dashboard_server import launch_chromium, run_airflow_ui, set_connection


@pytest.fixture(scope="session")
def site(create_project, tmp_path_factory):
    """After three daily runs, recorded under ids such as Airflow gives. Tests only read it."""
    directory = tmp_path_factory.mktemp("site")
    write_site(directory)
    project = create_project(directory, SETTINGS)
    for day in DAYS[1:]:
        run_day(replace(project, run=RunIdentity(run_id=f"scheduled__{day}T00:00:00+00:00")), day, False)
    return project


@pytest.fixture(scope="package")
def running_ui(site):
    with run_airflow_ui(site) as airflow:
        yield airflow


@pytest.fixture
def airflow(running_ui, site):
    set_connection(running_ui, site.database)
    return running_ui


@pytest.fixture(scope="module")
def browser():
    with launch_chromium() as browser:
        yield browser
