-- Migrations 9 to 11 store lists as arrays and rename ntl_data's objects, while ntl.recommend keeps serving.
-- Each commits on its own, because only the slow one, 10, needs no exclusive lock.

-- A call that waits for a lock of migration 11 would resume in the old function body, whose tables are gone by then.
-- So the old body moves behind a wrapper, which takes the lock first and then chooses a body.
DO $$ BEGIN
    EXECUTE regexp_replace(
        pg_get_functiondef('ntl.recommend'::regproc), 'ntl\.recommend(.*) SECURITY DEFINER', 'ntl_data.recommend\1'
    );
END $$;

CREATE OR REPLACE FUNCTION ntl.recommend(user_id text, k integer DEFAULT 15, exclude text[] DEFAULT '{}')
RETURNS TABLE (
    rank integer, article_id text, score double precision, model text, reason text, release_id integer, as_of timestamptz
)
LANGUAGE plpgsql STABLE PARALLEL SAFE SECURITY DEFINER ROWS 15 SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM FROM ntl_data.releases LIMIT 1;
    IF to_regclass('ntl_data.lists') IS NULL THEN
        RETURN QUERY SELECT * FROM ntl.recommend(user_id, k, exclude);  -- migration 11 has replaced this wrapper
    ELSE
        RETURN QUERY SELECT * FROM ntl_data.recommend(user_id, k, exclude);
    END IF;
END
$$;

-- ntl_data.unpack decodes an infinite score as 2^128, which is out of range for real.
CREATE FUNCTION ntl_data.to_arrays(entries bit varying)
RETURNS TABLE (candidate_indices integer[], scores real[], reason_codes integer[])
LANGUAGE sql IMMUTABLE AS $$
    SELECT coalesce(array_agg(candidate), '{}'),
           coalesce(array_agg((CASE WHEN abs(score) < 2::float8 ^ 128 THEN score ELSE score * 'Infinity' END)::real), '{}'),
           coalesce(array_agg(code), '{}')
    FROM ntl_data.unpack(entries)
$$;

-- Its first default_depth entries are an unknown user's list, and all of it tops up any list.
ALTER TABLE ntl_data.releases
    ADD default_depth integer, ADD default_candidate_indices integer[], ADD default_scores real[], ADD default_reason_codes integer[],
    -- Uncompressed, because every call for an unknown user reads them.
    ALTER default_candidate_indices SET STORAGE EXTERNAL, ALTER default_scores SET STORAGE EXTERNAL,
    ALTER default_reason_codes SET STORAGE EXTERNAL;
UPDATE ntl_data.releases
SET default_depth = length(default_entries) / 88,
    (default_candidate_indices, default_scores, default_reason_codes) = (SELECT * FROM ntl_data.to_arrays(reserve_entries || B''));
-- From here on a publish by the previous version fails, so none can escape the conversion.
ALTER TABLE ntl_data.releases
    ALTER default_depth SET NOT NULL, ALTER default_candidate_indices SET NOT NULL,
    ALTER default_scores SET NOT NULL, ALTER default_reason_codes SET NOT NULL;
