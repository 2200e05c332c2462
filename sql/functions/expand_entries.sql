-- Entries `first_index` to `last_index` of a stored list, with their article and reason. The planner inlines it.
-- Pass variables, because a toasted array would be fetched for each subscript.
CREATE OR REPLACE FUNCTION ntl_data.expand_entries(
    of_release integer, candidate_indices integer[], scores real[], reason_codes integer[], first_index integer, last_index integer
) RETURNS TABLE (
    rank bigint, candidate_index integer, article_id text, category text, cluster_id integer, score double precision, reason text
)
LANGUAGE sql STABLE AS $$
    SELECT entry.rank, c.candidate_index, c.article_id, c.category, c.cluster_id, scores[i]::double precision,
           (SELECT reason FROM ntl_data.reasons WHERE release_id = of_release AND code = reason_codes[i])
    FROM generate_series(first_index, least(last_index, cardinality(candidate_indices))) WITH ORDINALITY AS entry (i, rank),
         -- OFFSET 0 keeps a subquery as one index probe per entry, however large its table has grown.
         LATERAL (
             SELECT * FROM ntl_data.candidates WHERE release_id = of_release AND candidate_index = candidate_indices[i] OFFSET 0
         ) AS c
    ORDER BY entry.rank
$$;
