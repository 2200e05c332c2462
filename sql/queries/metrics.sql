-- name: replace
-- The row lock of the upsert serializes two runs of one day.
INSERT INTO ntl.evaluated_days (day, ends_at, data_revision)
VALUES (%(day)s, %(ends_at)s, %(revision)s)
ON CONFLICT (day) DO UPDATE SET ends_at = excluded.ends_at, data_revision = excluded.data_revision;
DELETE FROM ntl.metrics WHERE day = %(day)s;
INSERT INTO ntl.metrics (day, protocol, segment, model, metric, value, users, low, high)
SELECT %(day)s, protocol, segment, model, metric, value, users, low, high
FROM json_populate_recordset(NULL::ntl.metrics, %(rows)s);

-- name: has_expired_history
SELECT %(as_of)s < expired_until AND EXISTS (SELECT FROM ntl.evaluated_days WHERE day = %(day)s) FROM ntl_data.log_state;

-- name: between
SELECT day, protocol, segment, model, metric, value, users, low, high
FROM ntl.metrics
WHERE day BETWEEN %(first)s AND %(last)s
ORDER BY day, protocol, segment, model, metric;
