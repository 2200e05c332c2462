"""Headlines in reasons, as ntl.recommend returns them."""

import json
from datetime import date

import pytest

from ntl_tasks.admin.rollback import roll_back_release
from ntl_tasks.config import read_project_file
from ntl_tasks.pipeline.context import PipelineContext
from ntl_tasks.pipeline.publish import publish_release
from ntl_tasks.pipeline.run_spec import RunSpec
from ntl_tasks.store.db.engine import Database
from ntl_tasks.store.db.migrations import migrate_schema
from tests.support.releases import SOURCES, execute_sql, fetch_recommendations, replace_settings, write_and_load_file

TOML = SOURCES + '[serving]\ncold_model = "trending"\nwarm_model = "content"\n'
HEADER = "article_id,category,subcategory,title,published_at,updated_at,withdrawn_at"
GENERIC = "because you read a related article"
QUOTATION = "because you read “Leaving a violent marriage”"


@pytest.fixture(scope="module")
def shared_project(create_project, tmp_path_factory):
    project = create_project(tmp_path_factory.mktemp("quotes"), TOML)
    articles = [
        "read,life,family,Leaving a violent marriage,2024-03-01T09:00,2024-03-01T09:00,",
        "copy,life,,Update: Leaving a violent marriage,2024-03-01T10:00,2024-03-01T10:00,",
        "next,news,,Marriage law changes,2024-03-09T09:00,2024-03-09T09:00,",
        "other,news,,Bridge reopens,2024-03-09T09:00,2024-03-09T09:00,",
    ]
    write_and_load_file(project, "articles/a.csv", HEADER, articles)
    write_and_load_file(project, "reads/a.csv", "user_id,article_id,read_at", ["ann,read,2024-03-02T10:00"])
    return project


def publish_day(project):
    publish_release(project, RunSpec.for_release(date(2024, 3, 9), project.settings.timezone), force=True)


def fetch_reason(project):
    return execute_sql(project, "SELECT reason FROM ntl.recommend('ann') WHERE article_id = 'next'")[0].reason


def test_no_headline_is_quoted_or_stored_by_default(shared_project):
    publish_day(shared_project)
    assert fetch_reason(shared_project) == GENERIC
    assert "violent" not in str(
        execute_sql(
            shared_project, "SELECT reason FROM ntl_data.reasons JOIN ntl.releases USING (release_id) WHERE is_live"
        )
    )


def test_quotation_ends_when_its_article_is_blocked_or_withdrawn_after_the_release(shared_project):
    project = replace_settings(shared_project, TOML + "quote_headlines = true\n")
    publish_day(project)
    for article_id, category in [("read", None), ("copy", None), (None, "Life"), (None, "family")]:
        execute_sql(project, "INSERT INTO ntl.blocks (article_id, category) VALUES (%s, %s)", article_id, category)
        assert fetch_reason(project) == GENERIC
        execute_sql(project, "UPDATE ntl.blocks SET article_id = 'other', category = NULL")
        assert fetch_reason(project) == QUOTATION
        execute_sql(project, "DELETE FROM ntl.blocks")
    withdrawal = "read,life,family,Leaving a violent marriage,2024-03-01T09:00,2024-03-11T09:00,2024-03-11T09:00"
    write_and_load_file(project, "articles/b.csv", HEADER, [withdrawal])
    assert fetch_reason(project) == GENERIC


def test_migration_removes_quotations_and_indexes_clusters_and_subcategories(create_database_url, tmp_path):
    (tmp_path / "ntl.toml").write_text(SOURCES)
    project = PipelineContext(read_project_file(tmp_path / "ntl.toml"), Database(create_database_url()))
    migrate_schema(project.database, target_version=4)
    quotation = 'because you read “A "secret" \\ diagnosis”'
    # An entry is a candidate index, a score and a reason code. Only the first code is in the glossary.
    entries = "".join(f"{index:024b}{0x3F800000:032b}{code:032b}" for index, code in [(1, 14), (2, 22), (3, 1)])
    execute_sql(
        project,
        "INSERT INTO ntl_data.releases SELECT id, timestamptz '2024-03-10Z' + id * interval '1 day', 'daily', id = 2,"
        " NULL, false, 3, 0.5, 'cold', 'warm', 'fallback', 'cold', '', '', %s, 4, 3, 0, 1, 0, '{}', '{}', '', '',"
        " '{}', %s, '', '' FROM generate_series(1, 2) AS id;"
        "INSERT INTO ntl_data.candidates SELECT id, c.* FROM generate_series(1, 2) AS id,"
        " (VALUES (0, 0, 'a0', 'a'), (1, 0, 'a1', 'a'), (2, 2, 'b2', 'é'), (3, 3, 'c3', 'c')) AS c;"
        "INSERT INTO ntl_data.reasons SELECT id, r.* FROM generate_series(1, 2) AS id,"
        " (VALUES (14, %s), (22, %s), (1, 'being read now')) AS r;"
        "INSERT INTO ntl_data.lists SELECT id, true, false, 'ann', %s::varbit FROM generate_series(1, 2) AS id;"
        "INSERT INTO ntl_data.names VALUES ('article', 0, 'c3');"
        "INSERT INTO ntl_data.revisions VALUES (1, 0, 0, NULL, 0, true, 'c', 'chess')",
        json.dumps({"-15": quotation, "1": "a1"}),
        json.dumps({"newcomers": [{"reasons": [quotation, "new today"]}]}),
        *(quotation, quotation, entries),
    )
    query = "SELECT rank, article_id, score, model FROM ntl.recommendations"
    expected = execute_sql(project, query)

    migrate_schema(project.database)

    assert "secret" not in str(execute_sql(project, "SELECT overview, reason FROM ntl_data.releases, ntl_data.reasons"))
    roll_back_release(project, release_id=1)
    assert execute_sql(project, query) == expected
    assert execute_sql(project, "SELECT reason FROM ntl.recommend('ann')") == [
        (GENERIC,),
        (GENERIC,),
        ("being read now",),
    ]
    execute_sql(project, "INSERT INTO ntl.blocks (article_id, category) VALUES ('a0', NULL), (NULL, 'Chess')")
    assert fetch_recommendations(project, "ann") == ["b2"]
    execute_sql(project, "INSERT INTO ntl.blocks (category) VALUES ('É')")
    assert fetch_recommendations(project, "ann") == []
