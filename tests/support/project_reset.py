"""A project that is emptied between tests, which is much quicker than creating a database for each."""

import shutil

from tests.support.releases import execute_sql, replace_settings

_TABLES = """
    SELECT oid::regclass::text AS name FROM pg_class
    WHERE relkind = 'r' AND relnamespace = 'ntl_data'::regnamespace
        AND relname NOT IN ('log_state', 'migrations', 'alembic_version')
"""


def reset_project(project, toml):
    """Delete the loaded data and the log files of `project`, and return it with the settings `toml`."""
    names = [row.name for row in execute_sql(project, _TABLES)] + ["ntl.rejected_rows"]
    execute_sql(project, "".join(f"DELETE FROM {name};" for name in names))
    for directory in project.file.path.parent.glob("*/"):
        shutil.rmtree(directory)
    return replace_settings(project, toml)
