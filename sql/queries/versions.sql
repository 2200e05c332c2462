-- name: current
SELECT epoch, greatest(
    (SELECT max(revision) FROM ntl_data.data_revisions WHERE since < %(as_of)s),
    CASE WHEN %(as_of)s < expired_until THEN expired_revision ELSE 0 END
) AS revision
FROM ntl_data.log_state;

-- name: record_change
-- A change supersedes the earlier ones with a later `since`.
WITH superseded AS (DELETE FROM ntl_data.data_revisions WHERE since > %(since)s)
INSERT INTO ntl_data.data_revisions (since, revision)
SELECT %(since)s, greatest(
    max(revision) + 1,
    (SELECT expired_revision + 1 FROM ntl_data.log_state),
    (extract(epoch FROM clock_timestamp()) * 1000000)::bigint
)
FROM ntl_data.data_revisions
ON CONFLICT (since) DO UPDATE SET revision = excluded.revision;

-- name: record_expiry
UPDATE ntl_data.log_state
SET expired_until = greatest(expired_until, %(until)s),
    expired_revision = greatest(
        expired_revision + 1,
        (SELECT max(revision) + 1 FROM ntl_data.data_revisions),
        (extract(epoch FROM clock_timestamp()) * 1000000)::bigint
    );

-- name: start_epoch
UPDATE ntl_data.log_state SET epoch = DEFAULT;

-- name: lock
SELECT pg_advisory_xact_lock(hashtext('ntl'), hashtext('logs'));
