-- name: add_counts
INSERT INTO ntl_data.event_counts AS stored (event_type, starts_at, event_count, newest_at)
SELECT %(event_type)s, * FROM unnest(%(starts_at)s::bigint[], %(counts)s::bigint[], %(newest_at)s::bigint[])
ON CONFLICT (event_type, starts_at) DO UPDATE
SET event_count = stored.event_count + excluded.event_count, newest_at = greatest(stored.newest_at, excluded.newest_at),
    crawler_rule = NULL;

-- name: delete_empty_counts
-- An empty bin of reads stays until the crawlers of its day have been recomputed.
DELETE FROM ntl_data.event_counts WHERE event_count = 0 AND (event_type <> 'reads' OR crawler_rule IS NOT NULL);

-- name: first_reads
COPY (SELECT bucket, timestamps FROM ntl_data.first_reads WHERE bucket = ANY (%(buckets)s::integer[]))
TO STDOUT (FORMAT binary);

-- name: delete_first_reads
DELETE FROM ntl_data.first_reads WHERE bucket = ANY (%(buckets)s::integer[]);

-- name: copy_first_reads
COPY ntl_data.first_reads (bucket, timestamps) FROM STDIN (FORMAT binary);

-- name: stale_crawler_bins
SELECT starts_at FROM ntl_data.event_counts WHERE event_type = 'reads' AND crawler_rule IS DISTINCT FROM %(rule)s;

-- name: days_over
SELECT * FROM unnest(%(days)s::date[], %(starts)s::bigint[], %(ends)s::bigint[]) AS span (day, since, until)
WHERE %(limit)s < (
    SELECT sum(event_count) FROM ntl_data.event_counts WHERE event_type = 'reads' AND starts_at >= since AND starts_at < until
);

-- name: reset_crawlers
DELETE FROM ntl_data.crawlers
WHERE day = ANY (%(days)s) OR EXISTS (SELECT FROM ntl_data.event_counts WHERE crawler_rule <> %(rule)s);
UPDATE ntl_data.event_counts SET crawler_rule = %(rule)s WHERE event_type = 'reads' AND crawler_rule IS DISTINCT FROM %(rule)s;

-- name: insert_crawlers
INSERT INTO ntl_data.crawlers (day, user_key, read_count)
SELECT %(day)s, * FROM unnest(%(user_keys)s::integer[], %(counts)s::integer[]);
