-- name: key_count
SELECT coalesce(max(key) + 1, 0) FROM ntl_data.id_dictionary WHERE kind = %(kind)s;

-- name: keys_by_id
-- One index probe per id, so that the cost depends on the batch and not on the table.
-- Not a COPY, whose text pg_stat_statements would keep with the user ids in it.
SELECT string_agg(int4send(coalesce(key, -1)), '' ORDER BY ordinality)
FROM (
    SELECT ordinality, (SELECT key FROM ntl_data.id_dictionary WHERE kind = %(kind)s AND external_id = id COLLATE "C")
    FROM string_to_table(%(ids)s, chr(31)) WITH ORDINALITY AS requested (id)
    OFFSET 0
) AS probed;

-- name: ids_by_key
COPY (
    SELECT string_agg(int4send(key), ''), string_agg(external_id, chr(31)) FROM ntl_data.id_dictionary
    WHERE kind = %(kind)s AND key BETWEEN %(first)s AND %(last)s AND (%(keys)s IS NULL OR key = ANY (%(keys)s::integer[]))
) TO STDOUT (FORMAT binary);

-- name: all_ids
SELECT external_id FROM ntl_data.id_dictionary WHERE kind = %(kind)s;

-- name: copy_ids
COPY ntl_data.id_dictionary (kind, key, external_id) FROM STDIN (FORMAT binary);

-- name: hash_secret
SELECT secret FROM ntl_data.log_state;

-- name: erased_user_hashes
SELECT user_hash FROM ntl_data.erased_user_hashes;

-- name: user_key
SELECT key FROM ntl_data.user_ids WHERE external_id = %(user_id)s;
