"""A project's logs as an EventIndex in a file, which each measured process can read without a database.

The imports are inside the functions, since they would count toward every contender's memory.
"""

import tempfile
from contextlib import contextmanager
from pathlib import Path

from benchmarks.harness import create_temporary_database, get_benchmark_directory, measure_call


@contextmanager
def create_event_index_file(settings_path):
    """Yield the path of a temporary file for `read_event_index`."""
    with tempfile.TemporaryDirectory(dir=get_benchmark_directory()) as directory, create_temporary_database() as url:
        index_path = Path(directory) / "event_index.npz"
        measure_call(write_event_index, settings_path, url, index_path)
        yield index_path


def write_event_index(settings_path, database_url, index_path):
    from ntl_tasks.common.timestamps import MAX_TIMESTAMP, MIN_TIMESTAMP
    from ntl_tasks.config import read_project_file
    from ntl_tasks.data.event_index import build_event_index
    from ntl_tasks.pipeline.context import PipelineContext
    from ntl_tasks.pipeline.load import load_sources
    from ntl_tasks.store.db.engine import Database
    from ntl_tasks.store.db.migrations import migrate_schema
    from ntl_tasks.store.events.reader import read_events
    from ntl_tasks.store.npz import write_npz

    project_file = read_project_file(settings_path).model_copy(update={"home": index_path.parent})
    project = PipelineContext(project_file, Database(database_url))
    migrate_schema(project.database)
    load_sources(project)
    with project.database.transaction(snapshot=True) as transaction, index_path.open("wb") as file:
        write_npz(build_event_index(read_events(transaction, MIN_TIMESTAMP, MAX_TIMESTAMP, MIN_TIMESTAMP)), file)


def read_event_index(index_path, settings_path):
    """Return the EventIndex and the project's settings."""
    import ntl_tasks.data.event_index  # noqa: F401  (read_npz restores only the dataclasses of imported modules)
    from ntl_tasks.config import read_project_file
    from ntl_tasks.store.npz import read_npz

    with index_path.open("rb") as file:
        return read_npz(file), read_project_file(settings_path).settings
