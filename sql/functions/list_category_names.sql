-- Every name that a block of a category can match, in the catalog's spelling.
CREATE OR REPLACE FUNCTION ntl_data.list_category_names() RETURNS SETOF text
LANGUAGE sql STABLE AS $$
    SELECT DISTINCT name
    FROM (
        SELECT category, subcategory FROM ntl_data.article_revisions WHERE is_active
        UNION
        SELECT category, NULL FROM ntl_data.candidates WHERE release_id = (SELECT release_id FROM ntl_data.releases WHERE is_live)
    ) AS pairs, unnest(ARRAY[category, subcategory, category || ' / ' || subcategory]) AS name
    WHERE name IS NOT NULL
$$;
