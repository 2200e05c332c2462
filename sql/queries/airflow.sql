-- name: exists
SELECT EXISTS (SELECT FROM pg_database WHERE datname = 'airflow');

-- name: create
CREATE DATABASE airflow;

-- name: failed_steps
SELECT step, error FROM ntl.steps
WHERE dag_id = %(dag_id)s AND run_id = %(run_id)s AND (error IS NOT NULL OR seconds IS NULL)
ORDER BY started_at;
