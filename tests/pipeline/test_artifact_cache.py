import re

from ntl_tasks.common.version import get_code_version
from ntl_tasks.pipeline.artifact_cache import fetch_artifact_keys
from tests.support.releases import SOURCES, build_daily_spec, execute_sql, publish_test_release


def test_a_plugin_edit_changes_the_keys_and_the_code_version_of_a_release(create_project, tmp_path, monkeypatch):
    project = create_project(tmp_path, SOURCES + '[serving]\nwarm_model = "edited_plugin.models:Newest"\n')
    (tmp_path / "edited_plugin").mkdir()
    monkeypatch.syspath_prepend(tmp_path)
    keys = []
    for source in ("WEIGHT = 1", "WEIGHT = 1  # a comment", "WEIGHT = 2"):
        (tmp_path / "edited_plugin" / "models.py").write_text(source)
        get_code_version.cache_clear()
        with project.database.transaction() as transaction:
            keys.append(fetch_artifact_keys(transaction, project, build_daily_spec()))
        publish_test_release(project, build_daily_spec(), ["a1"], {"ann": ["a1"]})
    assert keys[0] == keys[1]
    assert keys[1].fit != keys[2].fit and keys[1].list_prefix != keys[2].list_prefix
    assert re.fullmatch(r"[\w.-]+", keys[2].fit + keys[2].list_prefix)
    assert execute_sql(project, "SELECT count(DISTINCT code_version) FROM ntl_data.releases") == [(2,)]
