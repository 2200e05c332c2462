"""An asynchronous COPY is still part of the transaction."""

import psycopg2
import pytest

from ntl_tasks.store.db.buffered_copy import buffer_copies
from ntl_tasks.store.db.copy import copy_rows_in
from ntl_tasks.store.events.id_dictionary import fetch_all_ids
from tests.support.log_files import ALL_SOURCES


@pytest.fixture
def database(create_project, tmp_path):
    return create_project(tmp_path, ALL_SOURCES).database


def copy_genres(transaction, keys):
    for key in keys:
        copy_rows_in(transaction, "id_dictionary.copy_ids", [("genre", key, str(key))])


def test_statement_sees_every_earlier_copy(database):
    with database.transaction() as transaction, buffer_copies(transaction) as buffered:
        copy_genres(buffered, range(20))
        assert len(fetch_all_ids(buffered, "genre")) == 20


@pytest.mark.parametrize("keys", [[0, 1, 1], [0, 0, *range(1, 20)]])
def test_failed_copy_raises_its_own_error_and_commits_nothing(database, keys):
    with (
        pytest.raises(psycopg2.errors.UniqueViolation),
        database.transaction() as transaction,
        buffer_copies(transaction) as buffered,
    ):
        copy_genres(buffered, keys)
    with database.transaction() as transaction:
        assert not fetch_all_ids(transaction, "genre")
