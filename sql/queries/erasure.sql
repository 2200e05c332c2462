-- name: insert_hashes
INSERT INTO ntl_data.erased_user_hashes (user_hash) SELECT unnest(%(hashes)s::bytea[]) ON CONFLICT DO NOTHING;

-- name: delete_users
WITH users AS (DELETE FROM ntl_data.user_ids WHERE external_id = ANY (%(user_ids)s::text[]) RETURNING key),
     crawlers AS (DELETE FROM ntl_data.crawlers WHERE user_key IN (SELECT key FROM users))
SELECT key FROM users;

-- name: prune_rejected_rows
DELETE FROM ntl.rejected_rows WHERE rejected_at < %(cutoff)s;
