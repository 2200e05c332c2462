"""One module for each DAG task, named after its task id. `runner` calls the same functions without Airflow.

load → check → matrices → neighborhoods → score → evaluate → publish, which ends with `prune`
"""
