"""The privileges of the app, editor and pipeline roles."""

import uuid
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from urllib.parse import quote

import psycopg2.errors
import pytest

from ntl_tasks.errors import NtlError
from ntl_tasks.pipeline.runner import run_day
from ntl_tasks.store.db.engine import Database
from ntl_tasks.store.db.grants import grant_privileges
from ntl_tasks.store.db.migrations import ensure_schema
from tests.support.releases import (
    LAST_DAY,
    build_daily_spec,
    create_sample_project,
    execute_sql,
    fetch_recommendations,
    publish_test_release,
)


def create_login_role(project):
    """Return the name of a new role with only LOGIN, and `project` connected as that role."""
    name = f'r{uuid.uuid4().hex} "x"'
    execute_sql(project, f'CREATE ROLE "{name.replace(chr(34), chr(34) * 2)}" LOGIN')
    return name, replace(project, database=Database(f"{project.database.url}&user={quote(name)}"))


def fetch_accessible_relations(project):
    rows = execute_sql(
        project,
        "SELECT relname FROM pg_class WHERE relnamespace::regnamespace::text ~ '^ntl' "
        "AND has_table_privilege(oid, 'SELECT, INSERT, UPDATE, DELETE')",
    )
    return {row.relname for row in rows}


def test_reader_and_editor_roles_get_only_their_own_privileges(create_project, tmp_path):
    project = create_project(tmp_path, "")
    publish_test_release(project, build_daily_spec(), ["a1", "b1", "c1"], {"ann": ["b1", "a1"]})
    (app_role, app), (editor_role, editor) = create_login_role(project), create_login_role(project)
    grant_privileges(project.database, app_role)
    grant_privileges(project.database, editor_role, editor=True)

    execute_sql(
        editor, "INSERT INTO ntl.blocks (article_id) VALUES ('a1'); INSERT INTO ntl.pins VALUES ('c1', 1), ('new', 1)"
    )
    assert fetch_recommendations(app, "ann") == ["c1", "b1"]
    assert fetch_accessible_relations(app) == {"recommendations", "releases", "health"}
    assert fetch_accessible_relations(editor) == {"articles", "blocks", "pins"}
    for role in (app, editor):
        for name in fetch_accessible_relations(role):
            execute_sql(role, f"TABLE ntl.{name}")
    with pytest.raises(psycopg2.errors.InsufficientPrivilege):
        fetch_recommendations(editor, "ann")
    with pytest.raises(NtlError, match="CREATE ROLE"):
        grant_privileges(project.database, "nobody")


def test_schema_owner_can_migrate_concurrently_and_run_the_pipeline(create_project, tmp_path):
    project = create_sample_project(create_project, tmp_path)
    _, owner = create_login_role(project)
    quoted_role = execute_sql(owner, "SELECT quote_ident(current_user)")[0][0]
    execute_sql(
        project,
        f"DROP SCHEMA ntl, ntl_data CASCADE; REVOKE ALL ON SCHEMA public FROM PUBLIC;"
        f"CREATE SCHEMA ntl AUTHORIZATION {quoted_role}; CREATE SCHEMA ntl_data AUTHORIZATION {quoted_role}",
    )
    with ThreadPoolExecutor(4) as executor:
        list(executor.map(ensure_schema, [owner.database] * 4))
    run_day(owner, LAST_DAY)
    assert len(fetch_recommendations(owner, None)) == 15
