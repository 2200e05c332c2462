"""The Airflow adapters that the DAGs share. Imported when DAGs are parsed, so it imports no numeric library."""
