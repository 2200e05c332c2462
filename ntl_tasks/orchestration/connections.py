"""Conversion between a Database and an Airflow connection."""

import json
from typing import Any

from psycopg2 import ProgrammingError
from psycopg2.extensions import make_dsn

from ntl_tasks.store.db.engine import Database

CONNECTION_ID = "ntl_default"
# Maps the fields of an Airflow connection to libpq's parameters.
_LIBPQ_NAMES = {"host": "host", "port": "port", "login": "user", "password": "password", "schema": "dbname"}


def to_database(connection: Any) -> Database:
    """Convert a Connection of Airflow's SDK or of its models. Extras such as sslmode are passed to libpq."""
    extras = {name: value for name, value in connection.extra_dejson.items() if _is_libpq_parameter(name)}
    fields = {name: value for field, name in _LIBPQ_NAMES.items() if (value := getattr(connection, field))}
    return Database(make_dsn(**{**fields, **extras}))


def to_connection_json(database: Database) -> str:
    """Return the value of an AIRFLOW_CONN_… variable for `database`."""
    extra = database.parameters
    # libpq takes a list of ports, and Airflow's field only a number.
    fields = {field: extra.pop(name, None) for field, name in _LIBPQ_NAMES.items() if field != "port"}
    return json.dumps({"conn_type": "postgres", **fields, "extra": extra})


def _is_libpq_parameter(name: str) -> bool:
    """Other extras, such as cursor, are for Airflow's own hook."""
    try:
        make_dsn(**{name: ""})
    except ProgrammingError:
        return False
    return True
