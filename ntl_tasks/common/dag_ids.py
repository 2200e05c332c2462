"""The ids of the two Airflow DAGs. Runs outside Airflow record their steps under the same ids."""

DAILY_DAG_ID = "ntl_daily"
REFRESH_DAG_ID = "ntl_refresh"
