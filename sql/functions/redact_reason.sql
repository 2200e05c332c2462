-- A reason that quotes a headline, or its generic text if that article is blocked or withdrawn.
CREATE OR REPLACE FUNCTION ntl_data.redact_reason(of_release integer, of_reason text) RETURNS text
LANGUAGE plpgsql STABLE PARALLEL SAFE AS $$
BEGIN
    PERFORM FROM ntl_data.quoted_articles
    WHERE release_id = of_release AND reason = of_reason AND ntl_data.is_blocked(of_release, article_id);
    RETURN CASE WHEN FOUND THEN 'because you read a related article' ELSE of_reason END;
END
$$;
