-- name: lock
SELECT pg_advisory_xact_lock(hashtext('ntl'), hashtext('migrate'));

-- name: exists
-- Reads the catalog itself: to_regclass answers from a cache that can predate the wait for the lock.
SELECT EXISTS (SELECT FROM pg_tables WHERE schemaname = 'ntl_data' AND tablename = 'migrations');

-- name: version
SELECT max(version) FROM ntl_data.migrations;

-- name: record
INSERT INTO ntl_data.migrations (version) VALUES (%(version)s);

-- name: encoding
SELECT current_setting('server_encoding');

-- name: limit_lock_waits
-- While a migration waits for an exclusive lock, every new reader of that table queues behind it.
SET LOCAL lock_timeout = '200ms';

-- name: create_data_schema
-- IF NOT EXISTS would require the right to create schemas, which the owner of a pre-created schema may lack.
DO $$ BEGIN IF to_regnamespace('ntl_data') IS NULL THEN CREATE SCHEMA ntl_data; END IF; END $$;

-- name: defer_function_checks
-- Lets the files of sql/functions/ call each other in any order.
SET LOCAL check_function_bodies = off;
