-- name: revisions
COPY (
    SELECT string_agg(int8send(article_key), ''), string_agg(int8send(digest), ''), string_agg(int8send(updated_at), ''),
           string_agg(int8send(coalesce(published_at, ntl_data.max_timestamp())), ''), string_agg(boolsend(is_active), '')
    FROM ntl_data.article_revisions WHERE article_key = ANY (%(keys)s::integer[])
) TO STDOUT (FORMAT binary);

-- name: copy_revisions
COPY ntl_data.article_revisions (
    article_key, updated_at, published_at, withdrawn_at, category, subcategory, title, text, digest, is_active
) FROM STDIN (FORMAT binary);

-- name: update_revisions
UPDATE ntl_data.article_revisions AS revision SET updated_at = incoming.updated_at, is_active = incoming.is_active
FROM unnest(%(article_key)s::integer[], %(digest)s::bigint[], %(updated_at)s::bigint[], %(is_active)s::boolean[])
    AS incoming (article_key, digest, updated_at, is_active)
WHERE revision.article_key = incoming.article_key AND revision.digest = incoming.digest;

-- name: write_spans
-- Writes only the differences, and returns the earliest withdrawal among them.
WITH stored AS (
    SELECT * FROM ntl_data.revision_spans WHERE article_key = ANY (%(old_keys)s::integer[])
), compared AS (
    SELECT article_key, starts_at, incoming.last_updated_at, incoming.digest, stored.withdrawn_at AS old_withdrawn_at,
           -- Without an updated_at, each export gives a draft a later withdrawal time, so the first one is kept.
           CASE WHEN incoming.withdrawn_at = ntl_data.max_timestamp() THEN NULL
                WHEN incoming.last_updated_at = -ntl_data.max_timestamp() THEN least(incoming.withdrawn_at, stored.withdrawn_at)
                ELSE incoming.withdrawn_at END AS withdrawn_at
    FROM unnest(
        %(article_key)s::integer[], %(starts_at)s::bigint[], %(last_updated_at)s::bigint[], %(digest)s::bigint[],
        %(withdrawn_at)s::bigint[]
    ) AS incoming (article_key, starts_at, last_updated_at, digest, withdrawn_at)
    FULL JOIN stored USING (article_key, starts_at)
), deleted AS (
    DELETE FROM ntl_data.revision_spans
    WHERE (article_key, starts_at) IN (SELECT article_key, starts_at FROM compared WHERE digest IS NULL)
), upserted AS (
    INSERT INTO ntl_data.revision_spans AS span (article_key, starts_at, last_updated_at, digest, withdrawn_at)
    SELECT article_key, starts_at, last_updated_at, digest, withdrawn_at FROM compared WHERE digest IS NOT NULL
    ON CONFLICT (article_key, starts_at) DO UPDATE
    SET last_updated_at = excluded.last_updated_at, digest = excluded.digest, withdrawn_at = excluded.withdrawn_at
    WHERE span IS DISTINCT FROM excluded
)
SELECT coalesce(min(least(withdrawn_at, old_withdrawn_at)), ntl_data.max_timestamp())
FROM compared WHERE withdrawn_at IS DISTINCT FROM old_withdrawn_at;

-- name: refresh_withdrawn
DELETE FROM ntl_data.withdrawn
WHERE article_id IN (SELECT external_id COLLATE "default" FROM ntl_data.article_ids WHERE key = ANY (%(keys)s::integer[]));
-- One lookup per key: a join's plan would depend on statistics, which are stale during a load.
INSERT INTO ntl_data.withdrawn (article_id, withdrawn_at)
SELECT (SELECT external_id FROM ntl_data.article_ids WHERE key = requested_key), ntl_data.to_time(withdrawn_at)
FROM unnest(%(keys)s::integer[]) AS requested_key,
     LATERAL (SELECT withdrawn_at FROM ntl_data.latest_article_revisions WHERE article_key = requested_key LIMIT 1) AS latest
WHERE withdrawn_at IS NOT NULL;

-- name: published_keys
COPY (
    SELECT string_agg(int4send(article_key), '') FROM ntl_data.article_revisions
    WHERE published_at >= %(since)s AND published_at < %(until)s AND is_active
) TO STDOUT (FORMAT binary);

-- name: max_bytes
-- An upper bound on the size of `spans`, computed without fetching text. 2,000 characters are at most 8,000 bytes.
SELECT coalesce(sum(
    32 + octet_length(category) + coalesce(octet_length(subcategory), 0)
    + least(coalesce(octet_length(title), 0), 8000) + least(coalesce(octet_length(text), 0), 8000)
), 0)
FROM ntl_data.article_revisions LEFT JOIN ntl_data.revision_spans USING (article_key, digest)
WHERE article_key BETWEEN %(first)s AND %(last)s AND is_active
  AND (%(keys)s IS NULL OR article_key = ANY (%(keys)s::integer[]));

-- name: spans
-- One array element per span, in one of `part_count` hash partitions.
COPY (
    SELECT string_agg(int4send(article_key), ''), string_agg(int8send(coalesce(starts_at, updated_at)), ''),
           string_agg(int8send(coalesce(published_at, ntl_data.max_timestamp())), ''),
           string_agg(int8send(least(revision.withdrawn_at, span.withdrawn_at, ntl_data.max_timestamp())), ''),
           string_agg(category, chr(31)), string_agg(coalesce(subcategory, ''), chr(31)),
           string_agg(CASE WHEN octet_length(title) > 2000 THEN left(title, 2000) ELSE coalesce(title, '') END, chr(31)),
           string_agg(CASE WHEN text IS NULL THEN ''
                           WHEN coalesce(published_at >= %(text_since)s, article_key = ANY (%(recent_keys)s::integer[]))
                           THEN left(text, 2000) ELSE '' END, chr(31))
    FROM ntl_data.article_revisions AS revision LEFT JOIN ntl_data.revision_spans AS span USING (article_key, digest)
    WHERE article_key BETWEEN %(first)s AND %(last)s AND is_active
      AND (%(keys)s IS NULL OR article_key = ANY (%(keys)s::integer[]))
      AND (%(part_count)s = 1 OR mod(hashint8(digest # coalesce(starts_at, 0)) & 2147483647, %(part_count)s) = %(part)s)
) TO STDOUT (FORMAT binary);
