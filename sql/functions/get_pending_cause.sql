-- NULL if an article that is not a candidate can be pinned at the statement's time, else why its pin is pending.
-- An article without a published_at is a draft if a tenth of the newest articles have one. ntl.articles cannot
-- distinguish them, because it substitutes the first read, which may be an editor's preview.
CREATE OR REPLACE FUNCTION ntl_data.get_pending_cause(of_article text) RETURNS text
LANGUAGE plpgsql STABLE PARALLEL SAFE AS $$
DECLARE
    publication_time bigint;
BEGIN
    SELECT published_at INTO publication_time FROM ntl_data.latest_article_revisions
    WHERE article_key = (SELECT key FROM ntl_data.article_ids WHERE external_id = of_article);
    IF NOT FOUND THEN
        RETURN 'not loaded';
    ELSIF publication_time IS NULL THEN
        PERFORM FROM (
            SELECT published_at FROM ntl_data.article_revisions WHERE is_active ORDER BY article_key DESC LIMIT 100
        ) AS newest
        HAVING 10 * count(published_at) >= count(*);
        RETURN CASE WHEN FOUND THEN 'not published' END;
    END IF;
    RETURN CASE WHEN ntl_data.to_time(publication_time) > statement_timestamp() THEN 'not published' END;
END
$$;
