-- name: all_files
SELECT source, path, stat_fingerprint, digest, config_hash, state, problem FROM ntl_data.files;

-- name: upsert_file
INSERT INTO ntl_data.files AS file (source, path, stat_fingerprint, digest, config_hash, state, problem)
VALUES (%(source)s, %(path)s, %(stat_fingerprint)s, %(digest)s, %(config_hash)s, %(state)s, %(problem)s)
ON CONFLICT (source, path) DO UPDATE
SET stat_fingerprint = excluded.stat_fingerprint, digest = excluded.digest, config_hash = excluded.config_hash,
    state = excluded.state, problem = excluded.problem,
    seen_at = CASE WHEN (file.digest, file.state) = (excluded.digest, excluded.state) THEN file.seen_at ELSE now() END;

-- name: delete_file
DELETE FROM ntl_data.files WHERE (source, path) = (%(source)s, %(path)s);

-- name: move_file
UPDATE ntl_data.file_loads SET path = %(new_path)s WHERE (source, path) = (%(source)s, %(path)s);
DELETE FROM ntl_data.files WHERE (source, path) = (%(source)s, %(path)s);
DELETE FROM ntl.rejected_rows WHERE file = %(path)s AND source = %(source)s;

-- name: loads
SELECT load_id, source, path, size, digest, config_hash, ends_with_newline, accepted_count, rejected_count
FROM ntl_data.file_loads WHERE source = ANY (%(sources)s::text[]) ORDER BY 1;

-- name: insert_load
INSERT INTO ntl_data.file_loads (source, path, size, digest, config_hash, ends_with_newline)
VALUES (%(source)s, %(path)s, %(size)s, %(digest)s, %(config_hash)s, %(ends_with_newline)s) RETURNING load_id;

-- name: update_load
UPDATE ntl_data.file_loads SET accepted_count = %(accepted)s, filtered_count = %(filtered)s, rejected_count = %(rejected)s
WHERE load_id = %(load_id)s;

-- name: delete_loads
DELETE FROM ntl_data.file_loads WHERE load_id = ANY (%(load_ids)s::integer[]);

-- name: unloaded_contents
SELECT source, digest FROM ntl_data.unloaded_contents;

-- name: exclude_content
INSERT INTO ntl_data.unloaded_contents (source, digest) VALUES (%(source)s, %(digest)s) ON CONFLICT DO NOTHING;

-- name: restore_content
DELETE FROM ntl_data.unloaded_contents WHERE (source, digest) = (%(source)s, %(digest)s);
DELETE FROM ntl_data.files WHERE (source, digest, state) = (%(source)s, %(digest)s, 'unloaded');

-- name: delete_rejected_rows
DELETE FROM ntl.rejected_rows WHERE file = %(path)s AND source = %(source)s;

-- name: copy_rejected_rows
COPY ntl.rejected_rows (file, source, line, reason) FROM STDIN (FORMAT binary);
