-- Reads that retention has deleted matter only to the instants before `expired_until`, whose history held them.
ALTER TABLE ntl_data.log_state
    ADD expired_until    bigint NOT NULL DEFAULT -4611686018427387904,
    ADD expired_revision bigint NOT NULL DEFAULT 0;

-- A table in a publication accepts UPDATE and DELETE only if it has a replica identity. This takes exclusive locks
-- until the commit, so it comes last.
DO $$
DECLARE
    table_name regclass;
BEGIN
    FOR table_name IN
        SELECT oid FROM pg_class
        WHERE relnamespace IN ('ntl'::regnamespace, 'ntl_data'::regnamespace) AND relkind = 'r' AND relreplident = 'd'
          AND NOT EXISTS (SELECT FROM pg_index WHERE indrelid = pg_class.oid AND indisprimary)
          AND pg_has_role(relowner, 'USAGE')
    LOOP
        EXECUTE format('ALTER TABLE %s REPLICA IDENTITY FULL', table_name);
    END LOOP;
END $$;
