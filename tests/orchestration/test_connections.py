import pytest
from airflow.sdk import Connection

from ntl_tasks.orchestration.connections import to_connection_json, to_database
from ntl_tasks.store.db.engine import Database


@pytest.mark.parametrize(
    "url",
    [
        "postgresql://ntl:p%40ss%20w'%5Crd@db.example:6543/news?sslmode=require",
        "postgresql://ntl@/postgres?host=/tmp/sockets&port=5432&dbname=other",
        "postgresql+psycopg2://one.example:1,two.example:2/news?target_session_attrs=read-write",
        "postgres://[::1]/news",
    ],
)
def test_database_round_trips_through_an_airflow_connection(url):
    connection = Connection.from_json(to_connection_json(Database(url)), conn_id="ntl_default")
    assert to_database(connection).parameters == Database(url).parameters


def test_extras_of_airflows_hook_are_omitted():
    extra = '{"sslmode": "require", "cursor": "dictcursor"}'
    connection = Connection(
        conn_id="ntl_default", conn_type="postgres", host="db.example", port=6543, schema="news", extra=extra
    )
    expected = {"host": "db.example", "port": "6543", "dbname": "news", "sslmode": "require"}
    assert to_database(connection).parameters == expected
