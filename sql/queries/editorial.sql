-- name: insert_block
INSERT INTO ntl.blocks (article_id, category) VALUES (%(article_id)s, %(category)s) ON CONFLICT DO NOTHING;

-- name: delete_block
DELETE FROM ntl.blocks WHERE article_id = %(article_id)s OR ntl_data.fold_name(category) = ntl_data.fold_name(%(category)s);

-- name: select_blocks
SELECT b.article_id, b.category, (SELECT title FROM ntl.articles WHERE article_id = b.article_id LIMIT 1),
       b.blocked_at, b.is_matched,
       ARRAY(
           SELECT other.article_id
           FROM ntl_data.releases AS live
           JOIN ntl_data.duplicate_clusters AS blocked USING (release_id)
           JOIN ntl_data.duplicate_clusters AS other USING (release_id, cluster_id)
           WHERE live.is_live AND blocked.article_id = b.article_id AND other.article_id <> blocked.article_id
           ORDER BY 1
       ) AS duplicate_ids
FROM ntl_data.block_states AS b
ORDER BY b.block_id;

-- name: upsert_pin
INSERT INTO ntl.pins (article_id, rank, until) VALUES (%(article_id)s, %(rank)s, %(until)s)
ON CONFLICT (article_id) DO UPDATE SET rank = excluded.rank, until = excluded.until, pinned_at = excluded.pinned_at;

-- name: delete_pin
DELETE FROM ntl.pins WHERE article_id = %(article_id)s;

-- name: select_pins
SELECT p.rank, p.article_id, (SELECT title FROM ntl.articles WHERE article_id = p.article_id LIMIT 1), p.until,
       p.is_blocked, p.pending_cause
FROM ntl_data.pin_states AS p
ORDER BY p.rank, p.pinned_at DESC, p.article_id;

-- name: match_categories
SELECT name, ntl_data.fold_name(name) = ntl_data.fold_name(%(category)s) AS is_match
FROM ntl_data.list_category_names() AS name
ORDER BY name;

-- name: rebuild_pin_readers
DELETE FROM ntl_data.pin_readers;
SELECT ntl_data.record_pin_readers(article_id) FROM ntl.pins WHERE until > now();
