-- A user's list from the live release, with the editorial rules and the list rules of ranking/list_rules.py applied.
-- `k` decides only where the list ends, never its order, so a shorter list is a prefix of a longer one.
-- STABLE gives all of its statements one snapshot, so a call never mixes two releases. The planner's
-- settings keep the cached plans right for tables that were empty when they were last analyzed.
CREATE OR REPLACE FUNCTION ntl.recommend(user_id text, k integer DEFAULT 15, exclude text[] DEFAULT '{}')
RETURNS TABLE (
    rank integer, article_id text, score double precision, model text, reason text, release_id integer, as_of timestamptz
)
LANGUAGE plpgsql STABLE PARALLEL SAFE SECURITY DEFINER ROWS 15
SET search_path = pg_catalog, pg_temp
SET plan_cache_mode = force_generic_plan
SET enable_seqscan = off
SET enable_bitmapscan = off
SET jit = off
AS $$
DECLARE
    live record;
    -- The source list: the user's, and later the default list if padding needs it.
    candidate_indices integer[];
    scores real[];
    reason_codes integer[];
    pin record;
    pins ntl_data.list_entry[] := '{}';
    pin_ranks integer[] := '{}';
    excluded_clusters integer[] := '{}';
    entry_count integer;  -- k, less the pins
    list ntl_data.list_entry[];
BEGIN
    exclude := coalesce(array_remove(exclude, NULL), '{}');
    SELECT r.release_id, r.as_of, r.k, r.category_share, r.default_model,
           coalesce(u.candidate_indices, r.default_candidate_indices[:r.default_depth]) AS candidate_indices,
           coalesce(u.scores, r.default_scores) AS scores, coalesce(u.reason_codes, r.default_reason_codes) AS reason_codes,
           coalesce(u.read_clusters, '{}') AS read_clusters,
           CASE WHEN u.is_fallback THEN r.fallback_model WHEN u.is_warm THEN r.warm_model
                WHEN NOT u.is_warm THEN r.cold_model ELSE r.default_model END AS model,
           EXISTS (SELECT FROM ntl.pins WHERE until > statement_timestamp()) AS has_pins,
           EXISTS (SELECT FROM ntl.blocks) OR EXISTS (SELECT FROM ntl_data.withdrawn) AS has_blocks
    INTO live
    FROM ntl_data.releases AS r
    LEFT JOIN LATERAL (
        SELECT * FROM ntl_data.user_recommendations AS u
        WHERE u.release_id = r.release_id AND u.user_id = recommend.user_id OFFSET 0
    ) AS u ON true
    WHERE r.is_live;
    k := least(coalesce(k, live.k), 100000);
    IF NOT FOUND OR k <= 0 THEN RETURN; END IF;
    candidate_indices := live.candidate_indices;
    scores := live.scores;
    reason_codes := live.reason_codes;

    -- A stored list already has one article per duplicate cluster, and meets the cap per category.
    IF cardinality(candidate_indices) >= k AND cardinality(exclude) = 0 AND NOT live.has_pins AND NOT live.has_blocks THEN
        RETURN QUERY
        SELECT e.rank::integer, e.article_id, e.score, live.model, e.reason, live.release_id, live.as_of
        FROM ntl_data.expand_entries(live.release_id, candidate_indices, scores, reason_codes, 1, k) AS e;
        RETURN;
    END IF;

    -- A pinned article need not be a candidate: it may be newer than the release, or days old.
    entry_count := k;
    IF live.has_pins THEN
        FOR pin IN
            SELECT p.article_id, p.rank, c.cluster_id
            FROM ntl.pins AS p
            LEFT JOIN LATERAL (
                SELECT * FROM ntl_data.candidates AS c
                WHERE c.release_id = live.release_id AND c.article_id = p.article_id OFFSET 0
            ) AS c ON true
            WHERE p.until > statement_timestamp() AND p.article_id <> ALL (exclude)
              AND coalesce(c.cluster_id, -1) <> ALL (live.read_clusters)
            ORDER BY p.rank, p.pinned_at DESC, p.article_id
        LOOP
            CONTINUE WHEN pin.cluster_id = ANY (excluded_clusters);
            IF pin.cluster_id IS NULL THEN
                CONTINUE WHEN ntl_data.get_pending_cause(pin.article_id) IS NOT NULL;
                CONTINUE WHEN live.has_blocks AND ntl_data.is_blocked(live.release_id, pin.article_id);
                CONTINUE WHEN EXISTS (
                    SELECT FROM ntl_data.pin_readers AS r WHERE r.user_id = recommend.user_id AND r.article_id = pin.article_id
                );
            ELSIF live.has_blocks THEN
                CONTINUE WHEN EXISTS (SELECT FROM ntl_data.find_blocks(live.release_id, pin.article_id, NULL, NULL));
            END IF;
            excluded_clusters := excluded_clusters || coalesce(pin.cluster_id, -1);
            pins := pins || ROW(NULL, pin.article_id, NULL, NULL, NULL, 'pin', 'picked by the editors')::ntl_data.list_entry;
            pin_ranks := pin_ranks || greatest(least(pin.rank, k + 1), pin_ranks[cardinality(pin_ranks)] + 1);
            IF pin_ranks[cardinality(pin_ranks)] <= k THEN entry_count := entry_count - 1; END IF;
        END LOOP;
    END IF;

    -- The first page of the stored list, a page being the release's k entries.
    list := ARRAY(
        SELECT e FROM ntl_data.filter_entries(
            live.release_id, candidate_indices, scores, reason_codes, 1, live.k, live.model, exclude, excluded_clusters
        ) AS e
        LIMIT entry_count
    );

    -- Fill one page at a time from the rest of the stored list, then from the default list. An entry over its
    -- category's cap is deferred: it ends the page if nothing else can, and is otherwise tried first on the next page.
    IF cardinality(list) < entry_count THEN
        DECLARE
            page_end integer := 0;
            cap integer;
            is_cap_lifted boolean;  -- for the rest of the page, because no other category is left
            exempt_indices integer[] := '{}';  -- the stored candidates up to page_end, whose ranking has applied the cap
            categories text[];
            queue ntl_data.list_entry[] := '{}';  -- fetched, and not in the list yet
            queue_index integer;  -- of the next entry to try on this page
            first_index integer := live.k + 1;
            source_model text := live.model;
            is_default_source boolean := false;
            is_exhausted boolean := false;
            entry_cursor refcursor;
            entry ntl_data.list_entry;
        BEGIN
            SELECT excluded_clusters || live.read_clusters || array_agg(e.cluster_id), coalesce(array_agg(e.category), '{}')
            INTO excluded_clusters, categories FROM unnest(list) AS e;
            WHILE cardinality(list) < entry_count LOOP
                IF cardinality(list) >= page_end THEN
                    page_end := (cardinality(list) / live.k + 1) * live.k;
                    cap := greatest(1, floor(live.category_share * page_end + 1e-9));
                    is_cap_lifted := false;
                    queue_index := 1;
                    IF page_end > live.k THEN exempt_indices := live.candidate_indices[:page_end]; END IF;
                END IF;

                IF queue_index <= cardinality(queue) THEN
                    entry := queue[queue_index];
                    IF is_cap_lifted OR entry.candidate_index = ANY (exempt_indices)
                        OR cardinality(array_positions(categories, entry.category)) < cap
                    THEN
                        list := array_append(list, entry);
                        categories := categories || entry.category;
                        queue := queue[:queue_index - 1] || queue[queue_index + 1:];
                    ELSE
                        queue_index := queue_index + 1;
                    END IF;
                -- The default list mixes its categories from the start, so after six pages no other will appear.
                ELSIF is_exhausted OR (is_default_source AND cardinality(queue) >= 6 * live.k) THEN
                    EXIT WHEN cardinality(queue) = 0;
                    is_cap_lifted := true;
                    queue_index := 1;
                ELSE
                    IF entry_cursor IS NULL THEN
                        -- A FOR loop would fetch ten rows at once, where one or two are usually enough.
                        OPEN entry_cursor NO SCROLL FOR SELECT * FROM ntl_data.filter_entries(
                            live.release_id, candidate_indices, scores, reason_codes, first_index,
                            cardinality(candidate_indices), source_model, exclude, excluded_clusters
                        );
                    END IF;
                    FETCH entry_cursor INTO entry;
                    IF FOUND THEN
                        excluded_clusters := excluded_clusters || entry.cluster_id;
                        queue := array_append(queue, entry);
                    ELSE
                        CLOSE entry_cursor;
                        entry_cursor := NULL;
                        is_exhausted := is_default_source;
                        is_default_source := true;
                        SELECT r.default_candidate_indices, r.default_scores, r.default_reason_codes, r.default_model, 1
                        INTO candidate_indices, scores, reason_codes, source_model, first_index
                        FROM ntl_data.releases AS r WHERE r.release_id = live.release_id AND NOT is_exhausted;
                    END IF;
                END IF;
            END LOOP;
            IF entry_cursor IS NOT NULL THEN CLOSE entry_cursor; END IF;
        END;
    END IF;

    FOR i IN 1..cardinality(pins) LOOP
        list := list[:pin_ranks[i] - 1] || pins[i] || list[pin_ranks[i]:];
    END LOOP;

    RETURN QUERY
    SELECT e.ordinality::integer, e.article_id, e.score, e.model,
           CASE WHEN live.has_blocks AND starts_with(e.reason, 'because you read “')
                THEN ntl_data.redact_reason(live.release_id, e.reason) ELSE e.reason END,
           live.release_id, live.as_of
    FROM unnest(list[:k]) WITH ORDINALITY AS e;
END
$$;
