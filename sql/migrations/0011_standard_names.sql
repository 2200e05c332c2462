-- Changes the catalog only, so the locks are brief, and a call that waited for them finds its data in its snapshot.
-- They are taken in the order of a reader's. Locking a view locks its tables, the first being ntl_data.releases.
LOCK ntl.recommendations, ntl.pins, ntl.blocks;

CREATE OR REPLACE VIEW ntl.recommendations AS
SELECT stored.user_id, list.*
FROM ntl_data.releases AS live
JOIN ntl_data.user_recommendations AS stored USING (release_id)
CROSS JOIN LATERAL ntl.recommend(stored.user_id COLLATE "default", live.k) AS list
WHERE live.is_live;

DROP FUNCTION ntl_data.recommend, ntl_data.to_arrays, ntl_data.allowed, ntl_data.spelled, ntl_data.unpack, ntl_data.bans,
    ntl_data.find_bans, ntl_data.is_story_blocked;
DROP TABLE ntl_data.lists;
DROP INDEX ntl_data.retellings;
ALTER TABLE ntl_data.releases DROP default_entries, DROP reserve_entries, DROP glossary;
ALTER FUNCTION ntl_data.is_banned RENAME TO is_blocked;
ALTER TYPE ntl_data.entry RENAME TO list_entry;
DROP FUNCTION ntl_data.note_readers;
ALTER FUNCTION ntl_data.on_pin RENAME TO handle_pin_change;
DO $$
DECLARE
    old_name text;
    new_name text;
    column_pairs text[];
    index_name text;
BEGIN
    FOR old_name, new_name, column_pairs IN VALUES
        ('candidates', 'candidates', '{{candidate, candidate_index}, {story, cluster_id}}'),
        ('story_members', 'duplicate_clusters', '{{story, cluster_id}}'),
        ('pinned_readers', 'pin_readers', '{}'),
        ('chunks', 'event_segments', '{{log, event_type}, {start, start_index}, {length, record_count}, {pairs, key_pairs},
            {ats, timestamps}, {details, event_values}, {originals, original_records}}'),
        ('claims', 'event_lineage', '{{log, event_type}, {delivery, load_id}, {part, batch_index}, {length, record_count},
            {packed, payload}}'),
        ('deliveries', 'file_loads', '{{delivery, load_id}, {reading, config_hash}, {accepted, accepted_count},
            {filtered, filtered_count}, {rejected, rejected_count}}'),
        ('files', 'files', '{{stamp, stat_fingerprint}, {reading, config_hash}}'),
        ('names', 'id_dictionary', '{{name, external_id}}'),
        ('user_names', 'user_ids', '{}'), ('article_names', 'article_ids', '{}'), ('app_names', 'app_ids', '{}'),
        ('genre_names', 'genre_ids', '{}'), ('category_names', 'category_ids', '{}'),
        ('forgotten', 'erased_user_hashes', '{{digest, user_hash}}'),
        ('revisions', 'article_revisions', '{{article, article_key}, {in_force, is_active}}'),
        ('revision_spans', 'revision_spans', '{{article, article_key}}'),
        ('first_reads', 'first_reads', '{{ats, timestamps}}'),
        ('volumes', 'event_counts', '{{log, event_type}, {events, event_count}, {newest, newest_at}}'),
        ('read_volumes', 'read_counts', '{{events, event_count}, {newest, newest_at}}'),
        ('crawlers', 'crawlers', '{{reads, read_count}}'),
        ('changes', 'data_revisions', '{}'),
        ('overrides', 'check_overrides', '{}'),
        ('facts', 'events', '{{log, event_type}, {owner, entity_key}, {item, item_key}, {at, event_time}, {detail, event_value}}'),
        ('user_facts', 'user_events', '{{log, event_type}, {owner, entity_key}, {item, item_key}, {at, event_time},
            {detail, event_value}}'),
        ('pin_states', 'pin_states', '{{is_banned, is_blocked}}')
    LOOP
        FOR i IN 1..cardinality(column_pairs) / 2 LOOP
            EXECUTE format('ALTER TABLE ntl_data.%I RENAME %I TO %I', old_name, column_pairs[i][1], column_pairs[i][2]);
        END LOOP;
        CONTINUE WHEN new_name = old_name;
        EXECUTE format('ALTER TABLE ntl_data.%I RENAME TO %I', old_name, new_name);
        FOR index_name IN
            SELECT indexname FROM pg_indexes
            WHERE schemaname = 'ntl_data' AND tablename = new_name AND starts_with(indexname, old_name)
        LOOP
            EXECUTE format('ALTER INDEX ntl_data.%I RENAME TO %I', index_name, replace(index_name, old_name, new_name));
        END LOOP;
    END LOOP;
END $$;
ALTER TYPE ntl_data.list_entry RENAME ATTRIBUTE candidate TO candidate_index;
ALTER TYPE ntl_data.list_entry RENAME ATTRIBUTE story TO cluster_id;
ALTER INDEX ntl_data.duplicate_clusters_story_release_id_idx RENAME TO duplicate_clusters_cluster_id_release_id_idx;
ALTER INDEX ntl_data.event_lineage_delivery_idx RENAME TO event_lineage_load_id_idx;
ALTER SEQUENCE ntl_data.deliveries_delivery_seq RENAME TO file_loads_load_id_seq;

-- Declarations for the views below. The definitions in sql/functions/ replace them in this transaction.
CREATE FUNCTION ntl_data.max_timestamp() RETURNS bigint RETURN 0;
CREATE FUNCTION ntl_data.get_bucket(key integer) RETURNS integer RETURN 0;
CREATE FUNCTION ntl_data.get_bucket_offset(key integer) RETURNS integer RETURN 0;
CREATE FUNCTION ntl_data.unpack_int4(packed bytea, element_index integer) RETURNS integer RETURN 0;
CREATE FUNCTION ntl_data.unpack_int8(packed bytea, element_index integer) RETURNS bigint RETURN 0;

CREATE OR REPLACE VIEW ntl_data.events AS
SELECT segment.event_type, segment.day, segment.bucket,
       ntl_data.unpack_int4(detoasted.key_pairs, record_index * 2) AS entity_key,
       ntl_data.unpack_int4(detoasted.key_pairs, record_index * 2 + 1) AS item_key,
       coalesce(ntl_data.unpack_int8(detoasted.timestamps, record_index), -ntl_data.max_timestamp()) AS event_time,
       nullif(CASE octet_length(detoasted.event_values) / segment.record_count
                  WHEN 4 THEN ntl_data.unpack_int4(detoasted.event_values, record_index)
                  ELSE ntl_data.unpack_int8(detoasted.event_values, record_index)
              END, -1) AS event_value
FROM ntl_data.event_segments AS segment,
     LATERAL (SELECT key_pairs || '', timestamps || '', event_values || '' OFFSET 0) AS detoasted (key_pairs, timestamps, event_values),
     generate_series(0, octet_length(detoasted.key_pairs) / 8 - 1) AS record_index;

CREATE OR REPLACE VIEW ntl_data.user_events AS
SELECT external_id AS user_id, events.*
FROM ntl_data.events JOIN ntl_data.user_ids ON key = entity_key AND ntl_data.get_bucket(key) = bucket;

CREATE VIEW ntl_data.latest_article_revisions AS
SELECT revision.article_key, revision.category, revision.subcategory, revision.title, revision.text, revision.published_at,
       least(revision.withdrawn_at, span.withdrawn_at) AS withdrawn_at,
       coalesce(span.last_updated_at, revision.updated_at) AS updated_at
FROM ntl_data.article_revisions AS revision
LEFT JOIN ntl_data.revision_spans AS span ON span.article_key = revision.article_key AND span.starts_at = revision.updated_at
WHERE revision.is_active AND NOT EXISTS (
    SELECT FROM ntl_data.article_revisions AS later
    WHERE later.article_key = revision.article_key AND later.is_active AND later.updated_at > revision.updated_at
);

CREATE OR REPLACE VIEW ntl.articles AS
SELECT external_id AS article_id, category, subcategory, title, text,
       ntl_data.to_time(coalesce(published_at, (
           SELECT ntl_data.unpack_int8(substring(timestamps FROM ntl_data.get_bucket_offset(key) * 8 + 1 FOR 8), 0)
           FROM ntl_data.first_reads WHERE bucket = ntl_data.get_bucket(key)
       ))) AS published_at,
       ntl_data.to_time(withdrawn_at) AS withdrawn_at, ntl_data.to_time(updated_at) AS updated_at
FROM ntl_data.article_ids JOIN ntl_data.latest_article_revisions ON article_key = key;

DROP FUNCTION ntl_data.int8_at, ntl_data.int4_at;
