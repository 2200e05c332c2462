-- name: configure_transaction
-- Overrides the server's timeouts, since a step computes and waits for locks inside its transaction.
-- SET LOCAL ends with the transaction, so it is safe behind a pooler in transaction mode.
SET LOCAL statement_timeout = %(timeout_ms)s;
SET LOCAL idle_in_transaction_session_timeout = 0;
SET LOCAL lock_timeout = 0;
SET LOCAL TIME ZONE 'UTC';

-- name: export_snapshot
SELECT pg_export_snapshot();

-- name: import_snapshot
SET TRANSACTION SNAPSHOT %(snapshot_id)s;
