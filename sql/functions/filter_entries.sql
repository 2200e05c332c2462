-- The entries of ntl_data.expand_entries that are not excluded, blocked or withdrawn, in order.
CREATE OR REPLACE FUNCTION ntl_data.filter_entries(
    of_release integer, candidate_indices integer[], scores real[], reason_codes integer[], first_index integer, last_index integer,
    model text, excluded_ids text[], excluded_clusters integer[]
) RETURNS SETOF ntl_data.list_entry
LANGUAGE sql STABLE AS $$
    SELECT e.candidate_index, e.article_id, e.category, e.cluster_id, e.score, model, e.reason
    FROM ntl_data.expand_entries(of_release, candidate_indices, scores, reason_codes, first_index, last_index) AS e
    WHERE e.article_id <> ALL (excluded_ids) AND e.cluster_id <> ALL (excluded_clusters)
      AND NOT EXISTS (SELECT FROM ntl_data.find_blocks(of_release, e.article_id, NULL, NULL) OFFSET 0)
    ORDER BY e.rank
$$;
