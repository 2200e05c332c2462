"""The Recommendations page in Airflow's UI, and the report made of the same views.

Only plugin.py and routes.py import Airflow.
"""
