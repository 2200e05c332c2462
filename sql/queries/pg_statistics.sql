-- name: analyze_user_ids
-- pg_stats keeps sampled values until the next ANALYZE, which skips an empty table: hence the placeholder rows.
INSERT INTO ntl_data.user_ids (kind, key, external_id) VALUES ('user', -1, '');
INSERT INTO ntl_data.user_recommendations (release_id, is_warm, is_fallback, user_id) VALUES (-1, false, false, '');
INSERT INTO ntl_data.pin_readers (user_id, article_id) VALUES ('', '');
ANALYZE ntl_data.id_dictionary (external_id), ntl_data.user_recommendations (user_id), ntl_data.pin_readers (user_id);
DELETE FROM ntl_data.user_ids WHERE key = -1;
DELETE FROM ntl_data.user_recommendations WHERE release_id = -1;
DELETE FROM ntl_data.pin_readers WHERE user_id = '';

-- name: extension_schema
SELECT nspname FROM pg_extension JOIN pg_namespace ON pg_namespace.oid = extnamespace WHERE extname = 'pg_stat_statements';

-- name: find_statements
-- The statements that quote one of the ids, and the COPY with which loads looked up ids up to schema version 4.
SELECT userid, dbid, queryid
FROM {schema}.pg_stat_statements, translate(query, chr(31), '''') AS quoted_text
WHERE dbid = (SELECT oid FROM pg_database WHERE datname = current_database()) AND strpos(query, 'ntl') > 0
  AND CASE WHEN query ~ 'COPY \(.*kind = ''user'' AND name = wanted' THEN true ELSE EXISTS (
      SELECT FROM unnest(%(user_ids)s::text[]) AS user_id WHERE strpos(quoted_text, ltrim(quote_literal(user_id), 'E')) > 0
  ) END;

-- name: reset_statement
SELECT {schema}.pg_stat_statements_reset(%(userid)s, %(dbid)s, %(queryid)s);
