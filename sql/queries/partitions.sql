-- name: keys_by_day
SELECT day, bucket FROM ntl_data.event_segments
WHERE event_type = %(event_type)s AND day = ANY (%(days)s::integer[]) AND start_index = 0;

-- name: keys_in_range
SELECT day, bucket FROM ntl_data.event_segments
WHERE event_type = %(event_type)s AND day BETWEEN %(first_day)s AND %(last_day)s AND start_index = 0
  AND (%(buckets)s::integer[] IS NULL OR bucket = ANY (%(buckets)s::integer[]));

-- name: keys_by_load
SELECT DISTINCT day, bucket FROM ntl_data.event_lineage
WHERE event_type = %(event_type)s AND load_id = ANY (%(load_ids)s::integer[])
  AND (%(buckets)s::integer[] IS NULL OR bucket = ANY (%(buckets)s::integer[]))
ORDER BY day, bucket;

-- name: record_count
SELECT coalesce(sum(record_count), 0) FROM ntl_data.event_segments
WHERE event_type = %(event_type)s AND day BETWEEN %(first_day)s AND %(last_day)s;

-- name: scan
COPY (
    SELECT key_pairs, timestamps, event_values FROM ntl_data.event_segments
    WHERE event_type = %(event_type)s AND day BETWEEN %(first_day)s AND %(last_day)s
      AND (%(buckets)s::integer[] IS NULL OR bucket = ANY (%(buckets)s::integer[]))
) TO STDOUT (FORMAT binary);

-- name: segments
COPY (
    SELECT key_pairs, timestamps, event_values, original_records FROM ntl_data.event_segments
    WHERE (event_type, day, bucket) = (%(event_type)s, %(day)s, %(bucket)s) ORDER BY start_index
) TO STDOUT (FORMAT binary);

-- name: lineage
SELECT path, load_id, batch_index, record_count, payload
FROM ntl_data.event_lineage JOIN ntl_data.file_loads USING (load_id)
WHERE (event_type, day, bucket) = (%(event_type)s, %(day)s, %(bucket)s)
  AND (%(load_ids)s::integer[] IS NULL OR load_id = ANY (%(load_ids)s::integer[]))
ORDER BY load_id, batch_index;

-- name: sources
SELECT path, load_id, batch_index FROM ntl_data.event_lineage JOIN ntl_data.file_loads USING (load_id)
WHERE (event_type, day, bucket) = (%(event_type)s, %(day)s, %(bucket)s);

-- name: delete_load_lineage
DELETE FROM ntl_data.event_lineage WHERE event_type = %(event_type)s AND load_id = ANY (%(load_ids)s::integer[])
RETURNING day, bucket;

-- name: delete_lineage
DELETE FROM ntl_data.event_lineage WHERE (event_type, day, bucket) = (%(event_type)s, %(day)s, %(bucket)s);

-- name: delete_segments
DELETE FROM ntl_data.event_segments
WHERE (event_type, day, bucket) = (%(event_type)s, %(day)s, %(bucket)s) AND start_index >= %(start_index)s;

-- name: copy_segments
COPY ntl_data.event_segments (
    event_type, day, bucket, start_index, record_count, key_pairs, timestamps, event_values, original_records
) FROM STDIN (FORMAT binary);

-- name: copy_lineage
COPY ntl_data.event_lineage (event_type, day, bucket, load_id, batch_index, record_count, payload)
FROM STDIN (FORMAT binary);

-- name: analyze
-- The table has too few rows to trigger autovacuum, and without statistics a view unpacks them all to find one user.
ANALYZE (SKIP_LOCKED) ntl_data.event_segments (event_type, day, bucket);
