-- ntl.health also reports refused files and failed checks, and a forced failure stays accepted.

-- The failures that `force` has accepted. They outlive the rows of ntl.checks, which each run overwrites.
CREATE TABLE ntl_data.overrides (
    kind     text,
    as_of    timestamptz,
    cause    text,
    severity double precision NOT NULL,
    PRIMARY KEY (kind, as_of, cause)
);
INSERT INTO ntl_data.overrides
SELECT DISTINCT kind, as_of,
       CASE WHEN name = 'volume' AND message LIKE '%no day of the week before%' THEN 'flood'
            WHEN name IN ('arrival', 'volume') THEN 'missing_reads'
            ELSE name END,
       'Infinity'::double precision
FROM ntl.checks
WHERE outcome = 'overridden';

-- No read happened after the latest load of reads. One that is stamped later stays suspect when the clock passes it.
CREATE VIEW ntl_data.read_cutoff AS
SELECT (extract(epoch FROM least(statement_timestamp(), max(loaded_at))) * 1000000)::bigint AS cutoff
FROM ntl_data.deliveries
WHERE source = 'reads' AND accepted > 0;

-- The reads before the cutoff. In the quarter of an hour that holds the cutoff, only the start is certain to precede it.
CREATE VIEW ntl_data.read_volumes AS
SELECT starts_at, events,
       CASE WHEN newest < (SELECT cutoff FROM ntl_data.read_cutoff) THEN newest ELSE starts_at END AS newest
FROM ntl_data.volumes
WHERE log = 'reads' AND events > 0 AND starts_at < (SELECT cutoff FROM ntl_data.read_cutoff);

-- On a site with 200 reads a day, up to 10 reads that follow all others by over 12 hours are outliers.
CREATE VIEW ntl_data.newest_read AS
WITH anchor AS (
    SELECT newest
    FROM (SELECT *, sum(events) OVER (ORDER BY starts_at DESC) AS read_count FROM ntl_data.read_volumes) AS counted
    WHERE read_count > 10
    ORDER BY starts_at DESC
    LIMIT 1
)
SELECT (
    SELECT newest
    FROM ntl_data.read_volumes
    WHERE newest <= ALL (
        SELECT anchor.newest + 43200000000
        FROM anchor
        WHERE 200 <= (SELECT sum(events) FROM ntl_data.read_volumes WHERE starts_at > anchor.newest - 86400000000)
    )
    ORDER BY starts_at DESC
    LIMIT 1
) AS read_at;

-- The checks of the latest daily run and the latest refresh, and the past week's failures of any day.
CREATE VIEW ntl_data.latest_checks AS
SELECT latest.*, is_superseded,
       outcome = 'failed' AND NOT is_superseded
           AND NOT EXISTS (SELECT FROM ntl_data.releases WHERE NOT is_expired AND as_of > latest.as_of) AS is_blocking
FROM ntl.checks AS latest
CROSS JOIN LATERAL (
    -- A refresh's warning is not superseded by the release of that same refresh.
    SELECT latest.kind = 'refresh' AND EXISTS (
        SELECT FROM ntl_data.releases AS later
        WHERE NOT later.is_expired AND later.as_of >= latest.as_of AND later.made_at > latest.checked_at
          AND (latest.outcome = 'failed' OR (later.kind, later.as_of) <> (latest.kind, latest.as_of))
    ) AS is_superseded
) AS superseded
WHERE (kind, as_of) IN (SELECT kind, max(as_of) FROM ntl.checks GROUP BY kind)
   OR kind = 'daily' AND outcome = 'failed' AND checked_at > now() - interval '7 days';

-- The app's role can read `problem`, so it quotes no path and no message.
CREATE OR REPLACE VIEW ntl.health AS
SELECT problem IS NULL AND max_release_age IS NOT NULL AS is_healthy, problem,
       release_id, as_of, release_age, max_release_age, held_since, newest_event_at, event_age, max_event_age
FROM (SELECT ntl_data.to_time(read_at) AS newest_event_at FROM ntl_data.newest_read OFFSET 0) AS events
LEFT JOIN ntl_data.releases ON is_live
LEFT JOIN ntl_data.health_limits ON true
CROSS JOIN LATERAL (
    SELECT statement_timestamp() - as_of AS release_age, statement_timestamp() - newest_event_at AS event_age
) AS ages
CROSS JOIN LATERAL (
    SELECT nullif(concat_ws('; ',
        CASE WHEN as_of IS NULL THEN 'no release is live'
             WHEN release_age > max_release_age THEN 'the live release is stale' END,
        CASE WHEN newest_event_at IS NULL THEN 'no read has been loaded'
             WHEN event_age > max_event_age THEN 'the newest event is stale' END,
        (SELECT string_agg(DISTINCT 'a file of ' || source || ' is refused', '; ')
         FROM ntl_data.files WHERE state = 'refused'),
        (SELECT string_agg(DISTINCT 'the failed check ' || name || ' blocks a newer release', '; ')
         FROM ntl_data.latest_checks WHERE is_blocking)
    ), '') AS problem
    OFFSET 0
) AS problems;
