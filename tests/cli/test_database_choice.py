"""A shell without NTL_DATABASE_URL does not reach the embedded database of a project that has its own server."""

import re
import shutil
from pathlib import Path

import pytest

from ntl_tasks.cli.context import connect_project, get_database_url
from ntl_tasks.config import read_project_file
from ntl_tasks.errors import NtlError
from ntl_tasks.local.postgres import remove_embedded_postgres, run_embedded_postgres
from ntl_tasks.pipeline.step_recording import record_step
from ntl_tasks.store.artifacts import ArtifactStore
from tests.support.airflow_runs import run_ntl_in
from tests.support.releases import execute_sql


def open_project():
    return connect_project(read_project_file(), get_database_url())


@pytest.fixture
def project(create_project, tmp_path, monkeypatch):
    monkeypatch.setenv("NTL_CONFIG", str(tmp_path / "ntl.toml"))
    yield create_project(tmp_path, "")
    remove_embedded_postgres(tmp_path / ".ntl")


def test_forget_is_rejected_after_a_command_used_the_external_server(project, tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setenv("NTL_DATABASE_URL", f"{project.database.url}&password=made-up-secret")
        with open_project():
            pass
    result = run_ntl_in(tmp_path, "forget", "ann", check=False)
    assert result.returncode == 1
    assert f"NTL_DATABASE_URL is not set, but this project has used {project.database.label}" in result.stderr
    assert not (project.file.home / "postgres").exists()
    assert not any("made-up-secret" in path.read_text() for path in project.file.home.iterdir())


def test_writing_command_names_its_database_on_stderr(project, ntl):
    assert project.database.label in ntl(project, "block", "a1").stderr
    assert ntl(project, "sql", "SELECT 1").stderr == ""


def test_task_or_external_artifact_blocks_the_embedded_database_until_reset(project):
    with run_embedded_postgres(project.file.home):  # keeps it running between the commands
        with open_project() as embedded_project, record_step(embedded_project, "load"):
            ArtifactStore(embedded_project.artifacts_url).save("earlier-epoch.fit", 1)
        with open_project() as embedded_project:
            (log_state,) = execute_sql(embedded_project, "TABLE ntl_data.log_state")
            ArtifactStore(embedded_project.artifacts_url).save(f"{log_state.epoch}.fit", 1)

        with record_step(project, "load"):  # as a task does, which has no NTL_DATABASE_URL
            pass
        with pytest.raises(NtlError, match="NTL_DATABASE_URL is not set") as raised, open_project():
            pass
        Path(re.search(r"delete (\S+)", str(raised.value))[1]).unlink()
        with open_project():
            pass

        ArtifactStore(project.artifacts_url).save("external-epoch.fit", 1)
        with pytest.raises(NtlError, match=f"delete the cache {project.artifacts_url}"), open_project():
            pass
        shutil.rmtree(project.artifacts_url)
        with open_project():
            pass


def test_full_disk_on_the_server_names_the_database(project, monkeypatch):
    monkeypatch.setenv("NTL_DATABASE_URL", project.database.url)
    with pytest.raises(NtlError, match=f"out of disk space in .*{project.database.label}"), open_project():
        execute_sql(project, "DO 'BEGIN RAISE disk_full; END'")
