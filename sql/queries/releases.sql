-- name: lock
-- Held briefly by any transaction that changes which releases exist or which one is live. Readers never take it.
SELECT pg_advisory_xact_lock(hashtext('ntl'), hashtext('releases'));

-- name: select_retained
SELECT release_id, as_of, kind, is_live, held_since, k, cold_model, warm_model, candidates, listed_articles,
       cold_users, warm_users, fallback_users, settings, code_version, data_version, dag_id, run_id, made_at
FROM ntl_data.releases
WHERE NOT is_expired
ORDER BY as_of DESC, made_at DESC;

-- name: select_live_summary
SELECT overview FROM ntl_data.releases WHERE is_live;

-- name: clear_live
UPDATE ntl_data.releases SET is_live = false, held_since = NULL WHERE is_live;

-- name: set_live
UPDATE ntl_data.releases SET is_live = true, held_since = CASE WHEN %(hold)s THEN now() END
WHERE release_id = %(release_id)s;

-- name: expire
UPDATE ntl_data.releases SET is_expired = true WHERE release_id = ANY (%(release_ids)s);

-- name: lock_contents
-- Pruning and erasure both delete lists, in different orders, and would deadlock without it.
SELECT pg_advisory_xact_lock(hashtext('ntl'), hashtext('contents'));

-- name: try_lock_contents
SELECT pg_try_advisory_xact_lock(hashtext('ntl'), hashtext('contents'));

-- name: delete_expired
DELETE FROM ntl_data.releases WHERE is_expired RETURNING release_id;

-- name: delete_contents
DELETE FROM ntl_data.user_recommendations WHERE release_id = %(release_id)s;
DELETE FROM ntl_data.candidates WHERE release_id = %(release_id)s;
DELETE FROM ntl_data.reasons WHERE release_id = %(release_id)s;
DELETE FROM ntl_data.candidate_categories WHERE release_id = %(release_id)s;
DELETE FROM ntl_data.duplicate_clusters WHERE release_id = %(release_id)s;
DELETE FROM ntl_data.quoted_articles WHERE release_id = %(release_id)s;

-- name: vacuum
VACUUM (SKIP_LOCKED) ntl_data.user_recommendations, ntl_data.candidates, ntl_data.reasons, ntl_data.releases,
    ntl_data.candidate_categories, ntl_data.duplicate_clusters, ntl_data.quoted_articles;

-- name: delete_users
DELETE FROM ntl_data.pin_readers WHERE user_id = ANY (%(user_ids)s);
DELETE FROM ntl_data.user_recommendations
WHERE release_id = ANY (ARRAY(SELECT release_id FROM ntl_data.releases)) AND user_id = ANY (%(user_ids)s);
