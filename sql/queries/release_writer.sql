-- name: allocate_release_id
SELECT nextval(pg_get_serial_sequence('ntl_data.releases', 'release_id'));

-- name: copy_candidates
COPY ntl_data.candidates (release_id, candidate_index, cluster_id, article_id, category) FROM STDIN (FORMAT binary);

-- name: copy_reasons
COPY ntl_data.reasons (release_id, code, reason) FROM STDIN (FORMAT binary);

-- name: copy_user_recommendations
COPY ntl_data.user_recommendations (
    release_id, is_warm, is_fallback, user_id, candidate_indices, scores, reason_codes, read_clusters, neighborhood
) FROM STDIN (FORMAT binary);

-- name: copy_quoted_articles
COPY ntl_data.quoted_articles (release_id, reason, article_id) FROM STDIN (FORMAT binary);

-- name: index_candidate_categories
SELECT ntl_data.index_candidate_categories(%(release_id)s);

-- name: insert_release
INSERT INTO ntl_data.releases (
    release_id, as_of, kind, k, category_share, cold_model, warm_model, fallback_model, default_model, default_depth,
    default_candidate_indices, default_scores, default_reason_codes, candidates, listed_articles, cold_users, warm_users,
    fallback_users, subcategories, settings, code_version, data_version, overview, dag_id, run_id, checks
)
SELECT %(release_id)s, %(as_of)s, %(kind)s, %(k)s, %(category_share)s, %(cold_model)s, %(warm_model)s,
       %(fallback_model)s, %(default_model)s, %(default_depth)s, %(default_candidate_indices)s, %(default_scores)s,
       %(default_reason_codes)s, %(candidates)s, %(listed_articles)s, %(cold_users)s, %(warm_users)s, %(fallback_users)s,
       %(subcategories)s, %(settings)s, %(code_version)s, %(data_version)s, %(overview)s, %(dag_id)s, %(run_id)s,
       coalesce(jsonb_object_agg(name, outcome), '{}')
FROM ntl.checks WHERE kind = %(kind)s AND as_of = %(as_of)s;
