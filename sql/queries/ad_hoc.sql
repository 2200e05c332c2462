-- name: open_cursor
-- PL/pgSQL opens a cursor only on one statement that returns rows, so transaction control, SET, DO and COPY cannot run.
-- DECLARE would also store the query's literals in pg_stat_statements, which normalizes this SELECT.
SELECT set_config('ntl.query', %(text)s, true);
DO $$
DECLARE
    result refcursor := 'result';
BEGIN
    OPEN result NO SCROLL FOR EXECUTE current_setting('ntl.query');
END $$;

-- name: fetch
FETCH 10000 FROM result;
