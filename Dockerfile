# One image for every Airflow service in docker-compose.yaml, and for the ntl command.
FROM python:3.14-slim

COPY constraints.txt /opt/ntl/
RUN --mount=target=/source,rw \
    pip install --no-cache-dir --constraint /opt/ntl/constraints.txt "/source[celery]"
COPY dags/ntl_*.py /opt/ntl/dags/

# A new volume takes its owner from the directory that it is mounted on.
RUN useradd --create-home --uid 50000 ntl && install --directory --owner ntl --mode 700 /var/lib/ntl
USER ntl
WORKDIR /home/ntl
CMD ["ntl", "--help"]
