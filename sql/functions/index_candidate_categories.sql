-- Fills ntl_data.candidate_categories for a release whose candidates are stored.
CREATE OR REPLACE FUNCTION ntl_data.index_candidate_categories(of_release integer) RETURNS void
LANGUAGE sql SET jit = off AS $$
    INSERT INTO ntl_data.candidate_categories (release_id, article_id, category_keys)
    SELECT of_release, unnest(article_ids), category_keys
    FROM (
        SELECT array_agg(c.article_id) AS article_ids, ntl_data.get_category_keys(c.category, a.subcategory)
        FROM ntl_data.candidates AS c
        LEFT JOIN LATERAL (SELECT subcategory FROM ntl.articles WHERE article_id = c.article_id LIMIT 1) AS a ON true
        WHERE c.release_id = of_release
        GROUP BY c.category, a.subcategory OFFSET 0  -- computes the keys once per group
    ) AS groups (article_ids, category_keys)
$$;
