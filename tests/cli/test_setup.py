import re
import tomllib

import pytest

from ntl_tasks.config import Settings, parse_settings, read_project_file
from ntl_tasks.config.sources import COLUMNS, SourceSettings
from tests.support.airflow_runs import run_ntl_in


@pytest.fixture(scope="module")
def template_path(tmp_path_factory):
    directory = tmp_path_factory.mktemp("init")
    run_ntl_in(directory, "init")
    return directory / "ntl.toml"


@pytest.fixture(scope="module")
def uncommented_template(template_path):
    return tomllib.loads(re.sub(r"^# (?=\[|\w+ = )", "", template_path.read_text(), flags=re.MULTILINE))


def test_template_is_valid_unedited(template_path):
    assert list(read_project_file(template_path).settings.sources.get_configured()) == ["articles", "installs", "reads"]


def test_template_shows_the_actual_defaults(uncommented_template):
    assert uncommented_template["serving"]
    assert parse_settings({**uncommented_template, "sources": {}}, "the template") == Settings()


def test_template_shows_every_source_column_and_key(template_path, uncommented_template):
    assert parse_settings(uncommented_template, "the template").sources.get_configured().keys() == COLUMNS.keys()
    assert uncommented_template["sources"]["reads"].keys() == SourceSettings.model_fields.keys()
    assert all(column in template_path.read_text() for columns in COLUMNS.values() for column in columns)


def test_init_does_not_overwrite_an_existing_file(tmp_path):
    (tmp_path / "ntl.toml").write_text("# mine")
    assert "already exists" in run_ntl_in(tmp_path, "init", check=False).stderr
    assert (tmp_path / "ntl.toml").read_text() == "# mine"
