-- `ntl` holds what people and the app read; `ntl_data` holds the pipeline's own tables.
-- An administrator may have made both already for a role that cannot, and IF NOT EXISTS would
-- still ask for that right.
DO $$
BEGIN
    IF to_regnamespace('ntl') IS NULL THEN CREATE SCHEMA ntl; END IF;
    IF to_regnamespace('ntl_data') IS NULL THEN CREATE SCHEMA ntl_data; END IF;
END $$;

CREATE TABLE ntl_data.migrations (
    version    integer PRIMARY KEY,
    applied_at timestamptz NOT NULL DEFAULT now()
);

-- The latest attempt at each step of each run.
CREATE TABLE ntl.steps (
    dag_id     text NOT NULL,
    run_id     text NOT NULL,  -- Airflow's, or cli__… for a run in one process
    step       text NOT NULL,
    started_at timestamptz NOT NULL,
    seconds    double precision,  -- NULL while it runs, or if it was killed
    error      text,
    PRIMARY KEY (dag_id, run_id, step)
);
CREATE INDEX ON ntl.steps (started_at);

-- A row for each day that has been evaluated, whether or not it had users to judge.
CREATE TABLE ntl.evaluated_days (
    day           date PRIMARY KEY,
    ends_at       timestamptz NOT NULL,
    data_revision bigint NOT NULL  -- of the events before ends_at, when they were read
);

CREATE TABLE ntl.metrics (
    day      date NOT NULL REFERENCES ntl.evaluated_days ON DELETE CASCADE,
    protocol text NOT NULL,
    segment  text NOT NULL,
    model    text NOT NULL,
    metric   text NOT NULL,
    value    double precision NOT NULL,
    users    integer NOT NULL,
    low      double precision,  -- the 95 percent interval, NULL when the day is too thin for one
    high     double precision,
    PRIMARY KEY (day, protocol, segment, model, metric)
);
