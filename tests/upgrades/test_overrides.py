"""A day that was forced under schema 4 stays accepted."""

from ntl_tasks.config import read_project_file
from ntl_tasks.pipeline.check import check_day
from ntl_tasks.pipeline.context import PipelineContext
from ntl_tasks.store.db.engine import Database
from ntl_tasks.store.db.migrations import migrate_schema
from tests.support.daily_files import DAY, load_days
from tests.support.releases import SOURCES, build_daily_spec, execute_sql, fetch_check_outcomes


def test_migration_keeps_an_override(create_database_url, tmp_path):
    (tmp_path / "ntl.toml").write_text(SOURCES)
    project = PipelineContext(read_project_file(tmp_path / "ntl.toml"), Database(create_database_url()))
    migrate_schema(project.database, target_version=4)
    message = f"{DAY} has 1,100 reads, and no day of the week before had more than 90."
    row = "('daily', '2024-03-10Z', 'volume', %s, 'overridden', %s, 'ntl_daily', 'manual__1')"
    execute_sql(project, f"INSERT INTO ntl.checks VALUES {row}", DAY, message)
    migrate_schema(project.database)
    load_days(project, [90, 90, 90, 1100])
    check_day(project, DAY)
    assert fetch_check_outcomes(project, build_daily_spec())["volume"] == "overridden"
