-- name: articles
COPY (
    SELECT string_agg(int4send(article_key), ''), string_agg(int8send(coalesce(published_at, ntl_data.max_timestamp())), '')
    FROM (SELECT article_key, min(published_at) AS published_at FROM ntl_data.article_revisions WHERE is_active GROUP BY 1) AS a
) TO STDOUT (FORMAT binary);

-- name: crawler_keys
SELECT DISTINCT user_key FROM ntl_data.crawlers WHERE day = ANY (%(days)s::date[]);

-- name: newest_article_ids
SELECT external_id FROM ntl_data.article_ids
WHERE key IN (SELECT DISTINCT article_key FROM ntl_data.article_revisions WHERE is_active ORDER BY 1 DESC LIMIT %(limit)s)
ORDER BY external_id;
