-- A row if the article is withdrawn, or if it, its duplicate cluster or its category is blocked. It uses the statement's
-- time, because an app's transaction can stay open for hours. It returns a set so that the planner inlines it.
-- `of_category` and `of_subcategory` are needed only for an article that is not a candidate of the release.
CREATE OR REPLACE FUNCTION ntl_data.find_blocks(of_release integer, of_article text, of_category text, of_subcategory text)
RETURNS SETOF integer
LANGUAGE sql STABLE AS $$
    SELECT 1
    -- Each first EXISTS runs once per statement, and skips the probes while there is nothing to find.
    WHERE EXISTS (SELECT FROM ntl.blocks WHERE article_id IS NOT NULL)
          AND (
              EXISTS (SELECT FROM ntl.blocks WHERE article_id = of_article OFFSET 0)
              OR (
                  SELECT ntl_data.is_cluster_blocked(of_release, cluster_id) FROM ntl_data.duplicate_clusters
                  WHERE article_id = of_article AND release_id = of_release
              )
          )
       OR EXISTS (SELECT FROM ntl.blocks WHERE category IS NOT NULL)
          AND coalesce(
              (
                  SELECT category_keys FROM ntl_data.candidate_categories
                  WHERE release_id = of_release AND article_id = of_article
              ),
              ntl_data.get_category_keys(of_category, of_subcategory)
          ) && ARRAY(SELECT ntl_data.fold_name(category) FROM ntl.blocks WHERE category IS NOT NULL ORDER BY 1)
       OR EXISTS (SELECT FROM ntl_data.withdrawn)
          AND EXISTS (
              SELECT FROM ntl_data.withdrawn
              WHERE article_id = of_article AND withdrawn_at <= statement_timestamp() OFFSET 0
          )
$$;
