"""Ids and names stay text in CSV files, on terminals and in logs."""

import csv
import io
import logging

import pytest
from typer.testing import CliRunner

from ntl_tasks.cli.main import app
from ntl_tasks.errors import NtlError
from ntl_tasks.pipeline.load import load_sources
from tests.support.log_files import ALL_SOURCES, READS_HEADER, write_log_file

ESCAPE = "\x1b]0;title\x07\x9b2J"
FORMULAS = ["=1+1", "+1+1", "-A1", "@A1", "-1*2", "\uff1d1"]
VALUES = ["+15550100", "-1.5e-05", "-1 days", "a=1", "-"]


@pytest.fixture
def project(create_project, tmp_path, monkeypatch):
    project = create_project(tmp_path, ALL_SOURCES)
    monkeypatch.setenv("NTL_CONFIG", str(project.file.path))
    monkeypatch.setenv("NTL_DATABASE_URL", project.database.url)
    return project


def run_command(*arguments):
    result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


def test_sql_escapes_formulas_and_keeps_signed_values(project):
    output = run_command("sql", f"SELECT unnest(ARRAY{FORMULAS + VALUES})")
    assert [cell for (cell,) in csv.reader(io.StringIO(output))][1:] == [*(f"'{cell}" for cell in FORMULAS), *VALUES]


def test_evaluate_escapes_ids_in_lists_unless_raw(project, tmp_path):
    write_log_file(
        project, "articles/1", "article_id,category,published_at", "old,world,2024-03-08", "=2+2,world,2024-03-09T08:00"
    )
    write_log_file(project, "installs/1", "user_id,app_id,genre", "ann,p,sports", "=1+1,p,sports")
    write_log_file(project, "reads/1", READS_HEADER, "ann,old,2024-03-08T09:00", "=1+1,=2+2,2024-03-09T09:00")
    load_sources(project)
    path = tmp_path / "lists.csv"
    for options, expected in (([], ("'=1+1", "'=2+2")), (["--raw"], ("=1+1", "=2+2"))):
        run_command("evaluate", "--from=2024-03-09", "--to=2024-03-09", "--model=random", "--lists", path, *options)
        assert [(row["user_id"], row["article_id"]) for row in csv.DictReader(io.StringIO(path.read_text()))] == [
            expected
        ]


def test_log_records_and_errors_escape_control_characters(project, caplog):
    caplog.set_level(logging.INFO)
    write_log_file(project, f"reads/a{ESCAPE}\n.csv", f"unknown{ESCAPE},columns", "1,2")
    load_sources(project)
    assert any(r"a\x1b]0;title\x07\x9b2J\n.csv" in message for message in caplog.messages)
    assert all(message.isprintable() for message in caplog.messages)
    assert str(NtlError("a\x1b[2J\r\nb")) == "a\\x1b[2J\\r\nb"


def test_cli_escapes_postgresql_errors(project, ntl):
    stderr = ntl(project, "sql", "SELECT (chr(27) || '[2J')::integer", check=False).stderr
    assert r"\x1b[2J" in stderr
    assert "\x1b" not in stderr
