"""Databases that ntl uses through a role without superuser rights."""

import uuid
from dataclasses import replace

from ntl_tasks.config import read_project_file
from ntl_tasks.pipeline.context import PipelineContext
from ntl_tasks.store.db.engine import Database
from ntl_tasks.store.db.migrations import migrate_schema
from tests.support.log_files import ALL_SOURCES


def run_statements(url, *statements):
    """Run each statement in its own transaction, and return the rows of the last."""
    with Database(url).connect() as connection:
        connection.autocommit = True
        cursor = connection.cursor()
        for statement in statements:
            cursor.execute(statement)
        return cursor.fetchall() if cursor.description else None


def create_role(admin_url):
    role = f"role_{uuid.uuid4().hex}"
    run_statements(admin_url, f"CREATE ROLE {role} LOGIN")
    return role


def create_schema_owner(admin_url):
    """Return the URL for a new role that owns the two schemas and has no other right in the database."""
    role = create_role(admin_url)
    run_statements(admin_url, *(f"CREATE SCHEMA {schema} AUTHORIZATION {role}" for schema in ("ntl", "ntl_data")))
    return f"{admin_url}&user={role}"


def create_project_at_url(url, directory, settings=ALL_SOURCES):
    (directory / "ntl.toml").write_text(settings)
    project = PipelineContext(read_project_file(directory / "ntl.toml"), Database(url))
    migrate_schema(project.database)
    return project


def switch_database(project, url):
    return replace(project, database=Database(url))
