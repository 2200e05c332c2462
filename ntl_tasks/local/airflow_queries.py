"""The queries of the Airflow launcher."""

from typing import Any

from ntl_tasks.store.db.engine import Database, Transaction


def create_airflow_database(server: Database) -> bool:
    """Create Airflow's metadata database if it is missing, and return whether it was."""
    with server.connect() as connection:
        connection.autocommit = True  # CREATE DATABASE cannot run in a transaction
        transaction = Transaction(connection.cursor(), server)
        if is_missing := not transaction.fetch_value("airflow.exists"):
            transaction.run("airflow.create")
        return is_missing


def fetch_failed_steps(transaction: Transaction, dag_id: str, run_id: str) -> list[Any]:
    """Return rows of (step, error). A step that was killed has no error."""
    return transaction.fetch_all("airflow.failed_steps", dag_id=dag_id, run_id=run_id)
