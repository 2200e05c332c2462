"""Privileges for roles that an administrator has created. Roles are server-wide, so ntl creates none."""

from psycopg2.sql import SQL, Identifier

from ntl_tasks.errors import NtlError
from ntl_tasks.store.db.engine import Database, load_query


def grant_privileges(database: Database, role: str, *, editor: bool = False) -> None:
    identifier, query = Identifier(role), load_query("grants.grant_editor" if editor else "grants.grant_reader")
    with database.transaction() as transaction:
        if not transaction.fetch_value("grants.role_exists", role=role):
            raise NtlError(
                f"There is no role {role}. Have an administrator run "
                f"CREATE ROLE {identifier.as_string(transaction.cursor)} LOGIN PASSWORD '…', then try again."
            )
        transaction.cursor.execute(SQL(query).format(role=identifier))  # an identifier cannot be a bound parameter
