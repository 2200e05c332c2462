"""Fixtures and readers that the tests of the event store share."""

import pytest

from ntl_tasks.common.timestamps import MAX_TIMESTAMP, MIN_TIMESTAMP
from ntl_tasks.store.events.reader import read_events
from tests.support.project_reset import reset_project


def create_project_fixture(toml):
    """Return a fixture that empties one database for each test, which is much faster than creating one."""
    projects = []

    @pytest.fixture
    def project(create_project, tmp_path_factory):
        if not projects:
            projects.append(create_project(tmp_path_factory.mktemp("shared"), toml))
        return reset_project(projects[0], toml)

    return project


def run_query(project, function, *arguments):
    """Return `function(transaction, *arguments)`, run in a snapshot."""
    with project.database.transaction(snapshot=True) as transaction:
        return function(transaction, *arguments)


def read_stored_events(project, since=MIN_TIMESTAMP, until=MAX_TIMESTAMP, text_since=MIN_TIMESTAMP):
    return run_query(project, read_events, since, until, text_since)


def get_catalog_rows(events, *fields):
    """Return sorted tuples of the article id and the catalog's `fields`."""
    columns = [events.article_ids.take(events.catalog.article), *(getattr(events.catalog, name) for name in fields)]
    return sorted(zip(*(column.tolist() for column in columns), strict=True))
