"""Running ntl on one machine: the embedded PostgreSQL, the Airflow launcher and the demo."""
