-- ntl_data.find_blocks for any article, with its category and subcategory from the catalog.
CREATE OR REPLACE FUNCTION ntl_data.is_blocked(of_release integer, of_article text) RETURNS boolean
LANGUAGE plpgsql STABLE PARALLEL SAFE AS $$
DECLARE
    article_category text;
    article_subcategory text;
BEGIN
    IF EXISTS (SELECT FROM ntl.blocks WHERE category IS NOT NULL) THEN
        SELECT category, subcategory INTO article_category, article_subcategory
        FROM ntl.articles WHERE article_id = of_article;
    END IF;
    RETURN EXISTS (SELECT FROM ntl_data.find_blocks(of_release, of_article, article_category, article_subcategory));
END
$$;
