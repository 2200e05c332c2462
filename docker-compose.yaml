# ntl on Airflow's CeleryExecutor, with PostgreSQL, Redis and two workers. docs/deploy.md shows how to write .env.
# tests/deploy/test_celery.py runs the commands and settings of this file.
name: ntl

x-ntl: &ntl
  image: ntl
  pull_policy: never
  init: true
  volumes:
    - ${NTL_PROJECT:?the directory that holds ntl.toml}:/project:ro
    - state:/var/lib/ntl

x-project: &project
  NTL_CONFIG: /project/ntl.toml
  NTL_HOME: /var/lib/ntl  # so the workers share their artifacts
  NUMBA_CACHE_DIR: /var/lib/ntl/compiled

x-environment: &environment
  <<: *project
  AIRFLOW_CONN_NTL_DEFAULT: &ntl-database postgresql://ntl:${NTL_PASSWORD:?see docs/deploy.md}@postgres:5432/ntl
  AIRFLOW__API__BASE_URL: http://127.0.0.1:${AIRFLOW_PORT:-8080}
  AIRFLOW__API__SECRET_KEY: ${AIRFLOW_SECRET_KEY:?see docs/deploy.md}
  AIRFLOW__API_AUTH__JWT_SECRET: ${AIRFLOW_JWT_SECRET:?see docs/deploy.md}
  AIRFLOW__CELERY__BROKER_URL: redis://:${REDIS_PASSWORD:?see docs/deploy.md}@redis:6379/0
  AIRFLOW__CELERY__WORKER_CONCURRENCY: "1"  # a task uses every core by itself
  AIRFLOW__CORE__DAGS_ARE_PAUSED_AT_CREATION: "false"
  AIRFLOW__CORE__DAGS_FOLDER: /opt/ntl/dags
  AIRFLOW__CORE__EXECUTION_API_SERVER_URL: http://api-server:8080/execution/
  AIRFLOW__CORE__EXECUTOR: CeleryExecutor
  AIRFLOW__CORE__FERNET_KEY: ${AIRFLOW_FERNET_KEY:?see docs/deploy.md}
  AIRFLOW__CORE__LOAD_EXAMPLES: "false"
  AIRFLOW__CORE__SIMPLE_AUTH_MANAGER_PASSWORDS_FILE: /var/lib/ntl/passwords.json
  AIRFLOW__DATABASE__SQL_ALCHEMY_CONN: postgresql+psycopg2://airflow:${AIRFLOW_DATABASE_PASSWORD:?see docs/deploy.md}@postgres:5432/airflow
  AIRFLOW__LOGGING__BASE_LOG_FOLDER: /var/lib/ntl/logs  # shared too, so no service needs to serve its logs
  AIRFLOW__SCHEDULER__TASK_INSTANCE_HEARTBEAT_TIMEOUT: "120"  # when a dead worker's task is tried again
  AIRFLOW__SCHEDULER__TASK_QUEUED_TIMEOUT: "21600"  # shards queue behind each other for a worker
  AIRFLOW__WORKERS__MIN_HEARTBEAT_INTERVAL: "2"  # also how long Airflow can take to see that a task has ended

x-airflow: &airflow
  <<: *ntl
  environment: *environment
  restart: unless-stopped
  depends_on:
    setup: { condition: service_completed_successfully }
    redis: { condition: service_healthy }

x-health: &health { interval: 30s, timeout: 30s, retries: 5, start_period: 60s }

services:
  postgres:
    image: postgres:17
    command: [postgres, -c, shared_buffers=512MB, -c, max_wal_size=4GB, -c, max_locks_per_transaction=1024]
    environment:
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?see docs/deploy.md}
      POSTGRES_INITDB_ARGS: --encoding=UTF8 --locale=C
      AIRFLOW_DATABASE_PASSWORD: ${AIRFLOW_DATABASE_PASSWORD:?see docs/deploy.md}
      NTL_PASSWORD: ${NTL_PASSWORD:?see docs/deploy.md}
    configs: [{ source: databases, target: /docker-entrypoint-initdb.d/databases.sql }]
    ports: ["127.0.0.1:${POSTGRES_PORT:-5432}:5432"]
    volumes: [postgres:/var/lib/postgresql/data]
    shm_size: 1gb
    restart: unless-stopped
    # Over TCP, because the socket already answers while the databases are being created.
    healthcheck: { <<: *health, interval: 5s, test: [CMD, pg_isready, --host, 127.0.0.1] }

  redis:
    image: redis:7.2
    command: [redis-server, --appendonly, "yes", --requirepass, "${REDIS_PASSWORD:?see docs/deploy.md}"]
    environment:
      REDISCLI_AUTH: ${REDIS_PASSWORD:?see docs/deploy.md}
    volumes: [redis:/data]
    restart: unless-stopped
    healthcheck: { <<: *health, interval: 5s, test: [CMD-SHELL, redis-cli ping | grep -q PONG] }

  setup:
    <<: *ntl
    pull_policy: build  # the other services use the image that this one builds
    command:
      - sh
      - -ec
      - |
        printf '{"admin": "%s"}' "$$ADMIN_PASSWORD" > "$$AIRFLOW__CORE__SIMPLE_AUTH_MANAGER_PASSWORDS_FILE"
        airflow db migrate
    environment:
      <<: *environment
      ADMIN_PASSWORD: ${AIRFLOW_ADMIN_PASSWORD:?see docs/deploy.md}
    build: .
    depends_on:
      postgres: { condition: service_healthy }

  api-server:
    <<: *airflow
    command: [airflow, api-server]
    ports: ["127.0.0.1:${AIRFLOW_PORT:-8080}:8080"]
    healthcheck:
      <<: *health
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:8080/api/v2/version')"]

  scheduler:
    <<: *airflow
    command: [airflow, scheduler, --skip-serve-logs]
    healthcheck: { <<: *health, test: [CMD, airflow, jobs, check, --job-type, SchedulerJob, --local] }

  dag-processor:
    <<: *airflow
    command: [airflow, dag-processor]
    healthcheck: { <<: *health, test: [CMD, airflow, jobs, check, --job-type, DagProcessorJob, --local] }

  worker:
    <<: *airflow
    # A container that restarts keeps its files, and a stale pid file would stop the worker from starting.
    command: [sh, -c, 'exec airflow celery worker --skip-serve-logs --celery-hostname "$$HOSTNAME" --pid "$$(mktemp -u)"']
    deploy: { replicas: 2 }
    stop_grace_period: 5m  # lets a task finish
    depends_on:
      api-server: { condition: service_healthy }
    healthcheck:
      <<: *health
      test:
        - CMD-SHELL
        - celery --app airflow.providers.celery.executors.celery_executor.app inspect ping -t 10 -d "celery@$$HOSTNAME"

  ntl:  # docker compose run --rm ntl status
    <<: *ntl
    profiles: [command]
    entrypoint: [ntl]
    command: [--help]
    environment:
      <<: *project
      NTL_DATABASE_URL: *ntl-database
    depends_on:
      postgres: { condition: service_healthy }

configs:
  databases:
    content: |
      \getenv airflow_password AIRFLOW_DATABASE_PASSWORD
      \getenv ntl_password NTL_PASSWORD
      CREATE ROLE airflow LOGIN PASSWORD :'airflow_password';
      CREATE DATABASE airflow OWNER airflow;
      CREATE ROLE ntl LOGIN PASSWORD :'ntl_password';
      CREATE DATABASE ntl OWNER ntl;
      REVOKE CONNECT ON DATABASE airflow FROM PUBLIC;

volumes:
  postgres:
  redis:
  state:
