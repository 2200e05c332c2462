-- name: select_articles
-- The articles to compare: the release's candidates, those that a rule names, and the others published around as_of.
-- One that a rule names has a row for each revision, because a retraction often replaces the headline and the text.
WITH named AS (
    SELECT (SELECT key FROM ntl_data.article_ids WHERE external_id = article_id) AS article_key, article_id, cluster_id, has_rule
    FROM (
        SELECT article_id, cluster_id, false FROM ntl_data.candidates WHERE release_id = %(release_id)s
        UNION ALL
        SELECT article_id, NULL, true FROM ntl.blocks WHERE article_id IS NOT NULL
        UNION ALL
        SELECT article_id, NULL, true FROM ntl.pins WHERE until > now()
    ) AS sources (article_id, cluster_id, has_rule)
), nearby AS (
    (SELECT article_key FROM ntl_data.article_revisions WHERE published_at BETWEEN %(since)s AND %(as_of)s AND is_active
     ORDER BY published_at DESC LIMIT %(extra_count)s)
    UNION
    (SELECT article_key FROM ntl_data.article_revisions WHERE published_at > %(as_of)s AND is_active
     ORDER BY published_at LIMIT %(extra_count)s)
    UNION
    (SELECT article_key FROM ntl_data.article_revisions WHERE published_at IS NULL AND is_active
     ORDER BY article_key DESC LIMIT %(extra_count)s)
), scope AS (
    SELECT article_key, article_id, max(cluster_id) AS cluster_id, bool_or(has_rule) AS has_rule
    FROM (
        TABLE named
        UNION ALL
        SELECT article_key, (SELECT external_id COLLATE "default" FROM ntl_data.article_ids WHERE key = article_key), NULL, false
        FROM nearby
    ) AS articles
    GROUP BY article_key, article_id
)
SELECT article_key, article_id, cluster_id, has_rule, revision.updated_at IS NOT NULL AS is_loaded, title, text, published_at
FROM scope
LEFT JOIN LATERAL (
    SELECT title, left(text, %(text_length)s) AS text, published_at, updated_at FROM ntl_data.article_revisions
    WHERE article_key = scope.article_key AND (is_active OR has_rule)
    ORDER BY is_active DESC, updated_at DESC
    LIMIT CASE WHEN has_rule THEN NULL ELSE 1 END
) AS revision ON true;

-- name: replace
DELETE FROM ntl_data.duplicate_clusters WHERE release_id = %(release_id)s;
INSERT INTO ntl_data.duplicate_clusters (release_id, article_id, cluster_id)
SELECT %(release_id)s, * FROM unnest(%(article_ids)s::text[], %(cluster_ids)s::integer[]);

-- name: has_uncompared_rule
-- Whether a rule names a loaded article that is not a candidate and may not have been compared with the candidates.
SELECT EXISTS (
    SELECT FROM (SELECT article_id FROM ntl.blocks UNION SELECT article_id FROM ntl.pins WHERE until > now()) AS rule
    WHERE EXISTS (SELECT FROM ntl.articles WHERE article_id = rule.article_id OFFSET 0)
      AND NOT EXISTS (SELECT FROM ntl_data.duplicate_clusters WHERE article_id = rule.article_id AND release_id = %(release_id)s)
      AND NOT EXISTS (
          SELECT FROM ntl_data.candidate_categories WHERE article_id = rule.article_id AND release_id = %(release_id)s
      )
);
