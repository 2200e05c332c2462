-- name: upsert_check
INSERT INTO ntl.checks (kind, as_of, name, day, outcome, message, dag_id, run_id)
VALUES (%(kind)s, %(as_of)s, %(name)s, %(day)s, %(outcome)s, %(message)s, %(dag_id)s, %(run_id)s)
ON CONFLICT (kind, as_of, name) DO UPDATE
SET outcome = excluded.outcome, message = excluded.message, dag_id = excluded.dag_id, run_id = excluded.run_id,
    checked_at = excluded.checked_at;

-- name: daily
SELECT * FROM ntl.checks WHERE kind = 'daily' AND day = %(day)s ORDER BY checked_at;

-- name: latest
SELECT * FROM ntl_data.latest_checks ORDER BY as_of DESC, kind, checked_at;

-- name: upsert_override
INSERT INTO ntl_data.check_overrides AS stored VALUES (%(kind)s, %(as_of)s, %(cause)s, %(severity)s)
ON CONFLICT (kind, as_of, cause) DO UPDATE SET severity = greatest(stored.severity, excluded.severity);

-- name: overrides
SELECT cause, severity FROM ntl_data.check_overrides WHERE kind = %(kind)s AND as_of = %(as_of)s;

-- name: recent_refreshes
SELECT as_of, bool_or(starts_with(run_id, 'scheduled__')) AS is_scheduled
FROM ntl.checks
WHERE kind = 'refresh' AND as_of > (SELECT max(as_of) FROM ntl.checks) - %(span)s
GROUP BY as_of
ORDER BY as_of;

-- name: finished_days
SELECT day
FROM ntl.checks
WHERE kind = 'daily'
GROUP BY day
HAVING bool_or(name = 'scores' OR name = 'candidates' AND outcome <> 'passed') AND NOT bool_or(outcome = 'failed');

-- name: days_with_reads
SELECT DISTINCT (ntl_data.to_time(starts_at) AT TIME ZONE %(zone)s)::date AS day
FROM ntl_data.event_counts
WHERE event_type = 'reads' AND event_count > 0;

-- name: prune_records
DELETE FROM ntl.checks WHERE kind = 'refresh' AND checked_at < %(before)s;
DELETE FROM ntl_data.check_overrides WHERE kind = 'refresh'
  AND NOT EXISTS (SELECT FROM ntl.checks WHERE (checks.kind, checks.as_of) = (check_overrides.kind, check_overrides.as_of));
DELETE FROM ntl.steps WHERE started_at < %(before)s;

-- name: latest_steps
-- The steps of each DAG's latest run, and of the run that made the live release.
SELECT *
FROM ntl.steps
WHERE (dag_id, run_id) IN (
    (SELECT DISTINCT ON (dag_id) dag_id, run_id FROM ntl.steps ORDER BY dag_id, started_at DESC)
    UNION
    SELECT dag_id, run_id FROM ntl_data.releases WHERE is_live
)
ORDER BY started_at;

-- name: upsert_step
INSERT INTO ntl.steps (dag_id, run_id, step, started_at, seconds, error)
VALUES (%(dag_id)s, %(run_id)s, %(step)s, %(started_at)s, %(seconds)s, %(error)s)
ON CONFLICT (dag_id, run_id, step) DO UPDATE
SET started_at = excluded.started_at, seconds = excluded.seconds, error = excluded.error;

-- name: last_activity
SELECT epoch, (SELECT max(started_at + coalesce(seconds, 0) * interval '1 second') FROM ntl.steps) AS last_step_at
FROM ntl_data.log_state;

-- name: upsert_health_limits
INSERT INTO ntl_data.health_limits (max_release_age, max_event_age)
VALUES (%(release_seconds)s * interval '1 second', %(event_seconds)s * interval '1 second')
ON CONFLICT (only_row) DO UPDATE SET max_release_age = excluded.max_release_age, max_event_age = excluded.max_event_age;

-- name: health
TABLE ntl.health;
