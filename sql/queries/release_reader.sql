-- name: select_served_list
SELECT r.*, a.title, a.category
FROM ntl.recommend(%(user_id)s, %(k)s, %(exclude)s) AS r
LEFT JOIN LATERAL (SELECT * FROM ntl.articles WHERE article_id = r.article_id LIMIT 1) AS a ON true
ORDER BY r.rank;

-- name: select_known_user
SELECT u.is_warm, u.is_fallback, u.neighborhood, r.subcategories
FROM ntl_data.releases AS r, LATERAL (
    SELECT * FROM ntl_data.user_recommendations WHERE release_id = r.release_id AND user_id = %(user_id)s OFFSET 0
) AS u
WHERE r.is_live;

-- name: sample_user_ids
SELECT user_id FROM ntl_data.user_recommendations
WHERE release_id = (SELECT release_id FROM ntl_data.releases WHERE is_live) AND is_warm = %(warm)s AND NOT is_fallback
ORDER BY user_id
LIMIT %(count)s;

-- name: select_servable_candidates
SELECT c.article_id, c.cluster_id, c.category, a.title
FROM unnest(%(article_ids)s::text[]) WITH ORDINALITY AS requested (article_id)
JOIN ntl_data.candidates AS c USING (article_id)
LEFT JOIN LATERAL (SELECT * FROM ntl.articles WHERE article_id = c.article_id LIMIT 1) AS a ON true
WHERE c.release_id = (SELECT release_id FROM ntl_data.releases WHERE is_live)
  AND NOT EXISTS (SELECT FROM ntl_data.find_blocks(c.release_id, c.article_id, c.category, NULL))
ORDER BY requested.ordinality;

-- name: select_metric_date_range
SELECT min(day) AS first_day, max(day) AS last_day FROM ntl.metrics;
