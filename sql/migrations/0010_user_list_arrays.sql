-- Lets the calls finish that started before migration 9 installed its wrapper, however few lists there are to convert.
SELECT pg_sleep(1) FROM ntl_data.releases WHERE is_live;

-- A list is three parallel arrays, best entry first.
CREATE TABLE ntl_data.user_recommendations (
    release_id        integer,
    is_warm           boolean NOT NULL,
    is_fallback       boolean NOT NULL,
    user_id           text COLLATE "C",
    candidate_indices integer[] NOT NULL DEFAULT '{}',  -- into ntl_data.candidates
    scores            real[] NOT NULL DEFAULT '{}',
    reason_codes      integer[] NOT NULL DEFAULT '{}',  -- into ntl_data.reasons
    read_clusters     integer[],  -- the cluster_id of each candidate that the user has read
    neighborhood      bytea,      -- for `ntl explain`
    PRIMARY KEY (release_id, user_id)
) WITH (vacuum_truncate = false, toast.vacuum_truncate = false);

SET LOCAL jit = off;
INSERT INTO ntl_data.user_recommendations
SELECT release_id, is_warm, is_fallback, user_id, arrays.*, seen, neighborhood
FROM ntl_data.lists, ntl_data.to_arrays(entries) AS arrays
WHERE release_id IN (SELECT release_id FROM ntl_data.releases WHERE NOT is_expired);
