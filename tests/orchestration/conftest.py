import os
from tempfile import TemporaryDirectory

# Importing Airflow would otherwise read and write ~/airflow.
_home = TemporaryDirectory()
os.environ["AIRFLOW_HOME"] = _home.name
