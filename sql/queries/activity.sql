-- name: daily_event_counts
SELECT span.day, reads, installs, articles, last_read_at, crawlers, crawler_reads
FROM unnest(%(days)s::date[], %(starts)s::bigint[], %(ends)s::bigint[]) AS span (day, since, until),
LATERAL (
    SELECT coalesce(sum(event_count) FILTER (WHERE event_type = 'reads'), 0)::bigint AS reads,
           coalesce(sum(event_count) FILTER (WHERE event_type = 'installs'), 0)::bigint AS installs,
           max(newest_at) FILTER (WHERE event_type = 'reads' AND event_count > 0) AS last_read_at
    FROM ntl_data.event_counts WHERE event_type IN ('reads', 'installs') AND starts_at >= since AND starts_at < until
) AS event_totals,
LATERAL (
    SELECT count(DISTINCT article_key) AS articles
    FROM ntl_data.article_revisions WHERE published_at >= since AND published_at < until AND is_active
) AS article_counts,
LATERAL (
    SELECT count(*) AS crawlers, coalesce(sum(read_count), 0) AS crawler_reads FROM ntl_data.crawlers WHERE day = span.day
) AS crawler_counts
ORDER BY span.day;

-- name: newest_read_time
SELECT read_at FROM ntl_data.newest_read;

-- name: oldest_read_time
SELECT min(starts_at) FROM ntl_data.event_counts WHERE event_type = 'reads' AND event_count > 0;

-- name: read_counts
SELECT * FROM ntl_data.read_counts WHERE starts_at >= %(since)s AND starts_at < %(until)s ORDER BY starts_at;

-- name: future_reads
-- Five minutes allow for clock skew, and for a file that grew during the load.
SELECT sum(event_count)::bigint AS read_count, ntl_data.to_time(max(newest_at)) AS newest_at
FROM ntl_data.event_counts
WHERE event_type = 'reads' AND event_count > 0 AND starts_at > (SELECT cutoff FROM ntl_data.read_cutoff) + 300000000
HAVING count(*) > 0;

-- name: rejected_files
SELECT path AS file, source, problem FROM ntl_data.files WHERE state = 'refused' ORDER BY path, source;

-- name: daily_load_counts
SELECT (loaded_at AT TIME ZONE %(zone)s)::date AS day, source, count(*) AS files,
       sum(accepted_count)::bigint AS accepted, sum(filtered_count)::bigint AS filtered, sum(rejected_count)::bigint AS rejected
FROM ntl_data.file_loads
WHERE (loaded_at AT TIME ZONE %(zone)s)::date BETWEEN %(first)s AND %(last)s
GROUP BY 1, 2 ORDER BY 1, 2;

-- name: daily_rejection_counts
SELECT (rejected_at AT TIME ZONE %(zone)s)::date AS day, source, reason, count(*) AS rows
FROM ntl.rejected_rows
WHERE (rejected_at AT TIME ZONE %(zone)s)::date BETWEEN %(first)s AND %(last)s
GROUP BY 1, 2, 3 ORDER BY 1, 2, 4 DESC, 3;

-- name: outdated_days
SELECT day FROM ntl.evaluated_days
WHERE EXISTS (
    SELECT FROM ntl_data.data_revisions WHERE since < extract(epoch FROM ends_at) * 1000000 AND revision > data_revision
)
ORDER BY day;

-- name: user_reads
-- The CASE unpacks only that user's timestamps.
WITH target AS (SELECT key FROM ntl_data.user_ids WHERE external_id = %(user_id)s), recent AS (
    SELECT item_key, max(event_time) AS event_time
    FROM ntl_data.events
    WHERE event_type = 'reads' AND bucket = (SELECT ntl_data.get_bucket(key) FROM target)
      AND day BETWEEN %(since)s / %(day_us)s - 1 AND %(until)s / %(day_us)s
      AND CASE WHEN entity_key = (SELECT key FROM target) THEN event_time >= %(since)s AND event_time < %(until)s END
    GROUP BY 1 ORDER BY 2 DESC, 1 LIMIT %(limit)s
)
SELECT external_id AS article_id, ntl_data.to_time(event_time) AS read_at, title, category, subcategory
FROM recent JOIN ntl_data.article_ids ON key = item_key
LEFT JOIN LATERAL (SELECT * FROM ntl_data.latest_article_revisions WHERE article_key = item_key LIMIT 1) AS revision ON true
ORDER BY event_time DESC, external_id;
