-- What the app reads. The four small functions are plain SQL, so the planner folds them into their caller.
-- In them, OFFSET 0 keeps a subquery as one index probe for each entry, however large its table has grown.

ALTER TABLE ntl_data.withdrawn SET (vacuum_truncate = false);

CREATE TYPE ntl_data.entry AS (
    candidate integer, article_id text, category text, story integer, score double precision, model text, reason text
);

-- A stored list is 88 bits an entry: the candidate in 24, the score as an IEEE 754 single, the reason's
-- code in 32. PostgreSQL copies a bit string as it is, where it would parse arrays element by element.
CREATE FUNCTION ntl_data.unpack(entries bit varying)
RETURNS TABLE (place bigint, candidate integer, score double precision, code integer)
LANGUAGE sql IMMUTABLE AS $$
    SELECT place, candidate,
           CASE WHEN (single >> 23) & 255 = 0 THEN 0  -- else sign * mantissa * 2 ^ exponent
                ELSE ((single >> 31) | 1) * ((single & 8388607) | 8388608) * 2::float8 ^ (((single >> 23) & 255) - 150)
           END,
           code
    FROM (
        SELECT place,
               substring(entries, start, 24)::integer AS candidate,
               substring(entries, start + 24, 32)::integer AS single,
               substring(entries, start + 56, 32)::integer AS code
        FROM generate_series(1, length(entries), 88) WITH ORDINALITY AS entry (start, place)
        ORDER BY place OFFSET 0  -- or `single` would be cut out anew at each mention
    ) AS fields
$$;

-- A stored list with its article ids and reasons. An index probe for each would take half of a call's time, so
-- the release's glossary repeats the common ones: an id under its candidate, a reason under -1 - its code.
CREATE FUNCTION ntl_data.spelled(of_release integer, glossary jsonb, entries bit varying)
RETURNS TABLE (place bigint, candidate integer, article_id text, score double precision, reason text)
LANGUAGE sql STABLE AS $$
    SELECT e.place, e.candidate,
           coalesce(
               glossary ->> e.candidate::text,
               (SELECT article_id FROM ntl_data.candidates WHERE release_id = of_release AND candidate = e.candidate)
           ),
           e.score,
           coalesce(
               glossary ->> (-1 - e.code)::text,
               (SELECT reason FROM ntl_data.reasons WHERE release_id = of_release AND code = e.code)
           )
    FROM ntl_data.unpack(entries) AS e
    ORDER BY e.place OFFSET 0
$$;

-- A row if the article is blocked or withdrawn at this moment, else none. The moment is the statement's and
-- not the transaction's, since an app's connection may sit in one transaction for hours.
CREATE FUNCTION ntl_data.bans(of_article text, of_category text) RETURNS SETOF integer
LANGUAGE sql STABLE AS $$
    SELECT 1
    WHERE of_category = ANY (ARRAY(SELECT lower(btrim(category)) FROM ntl.blocks WHERE category IS NOT NULL))
       -- Each first EXISTS runs once a statement, and spares the probes while there is nothing to find.
       OR EXISTS (SELECT FROM ntl.blocks WHERE article_id IS NOT NULL)
          AND EXISTS (SELECT FROM ntl.blocks WHERE article_id = of_article OFFSET 0)
       OR EXISTS (SELECT FROM ntl_data.withdrawn)
          AND EXISTS (
              SELECT FROM ntl_data.withdrawn
              WHERE article_id = of_article AND withdrawn_at <= statement_timestamp() OFFSET 0
          )
$$;

-- The entries of a stored list that may be shown, in order. Category and story cost a probe for each,
-- so they may be NULL unless they are asked for `in_full`.
CREATE FUNCTION ntl_data.allowed(
    of_release integer, glossary jsonb, entries bit varying, model text, exclude text[], hidden integer[],
    in_full boolean
) RETURNS SETOF ntl_data.entry
LANGUAGE sql STABLE AS $$
    SELECT e.candidate, e.article_id, c.category, c.story, e.score, model, e.reason
    FROM ntl_data.spelled(of_release, glossary, entries) AS e
    LEFT JOIN LATERAL (
        SELECT category, story FROM ntl_data.candidates
        WHERE (in_full OR EXISTS (SELECT FROM ntl.blocks WHERE category IS NOT NULL))
          AND release_id = of_release AND candidate = e.candidate OFFSET 0
    ) AS c ON true
    WHERE e.article_id <> ALL (exclude) AND e.candidate <> ALL (hidden)
      AND NOT EXISTS (SELECT FROM ntl_data.bans(e.article_id, c.category) OFFSET 0)
    ORDER BY e.place
$$;

-- STABLE gives all of its statements one snapshot, so a call never mixes two releases. The planner's
-- settings keep the cached plans right for tables that were empty when they were last analyzed.
CREATE FUNCTION ntl.recommend(user_id text, k integer DEFAULT 15, exclude text[] DEFAULT '{}')
RETURNS TABLE (
    rank integer, article_id text, score double precision, model text, reason text, release_id integer,
    as_of timestamptz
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
    glossary jsonb;
    head bit varying;
    pin record;
    pins ntl_data.entry[] := '{}';
    pin_ranks integer[] := '{}';
    pinned integer[] := '{}';  -- the candidates that tell a pin's story
    list ntl_data.entry[];
BEGIN
    exclude := coalesce(array_remove(exclude, NULL), '{}');
    SELECT r.release_id, r.as_of, r.k, r.category_share, r.default_model, r.glossary,
           coalesce(l.entries, r.default_entries) AS entries, coalesce(l.seen, '{}') AS seen,
           CASE WHEN l.is_fallback THEN r.fallback_model WHEN l.is_warm THEN r.warm_model
                WHEN NOT l.is_warm THEN r.cold_model ELSE r.default_model END AS model,
           EXISTS (SELECT FROM ntl.pins WHERE until > statement_timestamp()) AS has_pins,
           EXISTS (SELECT FROM ntl.blocks) OR EXISTS (SELECT FROM ntl_data.withdrawn) AS has_bans
    INTO live
    FROM ntl_data.releases AS r
    LEFT JOIN LATERAL (
        SELECT * FROM ntl_data.lists AS l WHERE l.release_id = r.release_id AND l.user_id = recommend.user_id OFFSET 0
    ) AS l ON true
    WHERE r.is_live;
    k := least(coalesce(k, live.k), 100000);
    IF NOT FOUND OR k <= 0 THEN RETURN; END IF;
    -- Fetches it once, not for each entry. The query above would hold three copies at a time,
    -- enough for malloc to grow and shrink the heap on every call.
    glossary := live.glossary #> '{}';

    -- A stored list already meets the story rule, and the cap at the release's k. A smaller k gets its head.
    head := substring(live.entries, 1, 88 * k);
    IF length(head) = 88 * k AND cardinality(exclude) = 0 AND NOT live.has_pins AND NOT live.has_bans THEN
        RETURN QUERY
        SELECT e.place::integer, e.article_id, e.score, live.model, e.reason, live.release_id, live.as_of
        FROM ntl_data.spelled(live.release_id, glossary, head) AS e;
        RETURN;
    END IF;

    -- A pinned article need not be a candidate: it may be newer than the release, or days old.
    IF live.has_pins THEN
        FOR pin IN
            SELECT p.article_id, p.rank, c.story,
                   ARRAY(
                       SELECT candidate FROM ntl_data.candidates AS r
                       WHERE r.release_id = live.release_id AND r.story = c.story AND r.story <> r.candidate
                   ) AS retellings
            FROM ntl.pins AS p
            LEFT JOIN LATERAL (
                SELECT * FROM ntl_data.candidates AS c
                WHERE c.release_id = live.release_id AND c.article_id = p.article_id OFFSET 0
            ) AS c ON true
            WHERE p.until > statement_timestamp() AND p.article_id <> ALL (exclude)
              AND coalesce(c.candidate, -1) <> ALL (live.seen)
              AND NOT EXISTS (SELECT FROM ntl_data.bans(p.article_id, c.category) OFFSET 0)
            ORDER BY p.rank, p.pinned_at DESC, p.article_id
        LOOP
            CONTINUE WHEN pin.story = ANY (pinned);
            IF pin.story IS NULL THEN
                CONTINUE WHEN EXISTS (
                    SELECT FROM ntl_data.pinned_readers AS r
                    WHERE r.user_id = recommend.user_id AND r.article_id = pin.article_id
                    UNION ALL
                    SELECT FROM ntl.articles AS a, ntl_data.bans(a.article_id COLLATE "default", a.category)
                    WHERE a.article_id = pin.article_id
                );
            END IF;
            pinned := pinned || coalesce(pin.story, -1) || pin.retellings;
            pins := pins || ROW(NULL, pin.article_id, NULL, NULL, NULL, 'pin', 'picked by the editors')::ntl_data.entry;
            pin_ranks := pin_ranks || greatest(least(pin.rank, k + 1), pin_ranks[cardinality(pin_ranks)] + 1);
        END LOOP;
    END IF;

    list := ARRAY(
        SELECT e FROM ntl_data.allowed(live.release_id, glossary, head, live.model, exclude, pinned, false) AS e
    );

    -- Top up from the spare entries, then from the default list. An entry over its category's cap waits at the end.
    IF cardinality(list) < k THEN
        DECLARE
            cap integer := greatest(1, floor(live.category_share * greatest(k, live.k) + 1e-9));
            hidden integer[] := live.seen || pinned;
            stories integer[];
            categories text[];
            crowded ntl_data.entry[] := '{}';
            source bit varying := substring(live.entries, 88 * k + 1);
            source_model text := live.model;
            offers refcursor;
            offered ntl_data.entry;
        BEGIN
            SELECT coalesce(array_agg(coalesce(e.story, c.story)), '{}'),
                   coalesce(array_agg(coalesce(e.category, c.category)), '{}')
            INTO stories, categories
            FROM unnest(list) AS e
            LEFT JOIN LATERAL (
                SELECT story, category FROM ntl_data.candidates AS c
                WHERE e.story IS NULL AND c.release_id = live.release_id AND c.candidate = e.candidate OFFSET 0
            ) AS c ON true;
            FOR pass IN 1..2 LOOP
                IF pass = 2 THEN
                    -- Concatenating decompresses it once, not for each entry.
                    SELECT r.reserve_entries || B'', r.default_model INTO source, source_model
                    FROM ntl_data.releases AS r WHERE r.release_id = live.release_id;
                END IF;
                -- A FOR loop would fetch ten at once, where one or two are usually enough.
                OPEN offers NO SCROLL FOR
                    SELECT *
                    FROM ntl_data.allowed(live.release_id, glossary, source, source_model, exclude, hidden, true)
                    WHERE story <> ALL (stories);
                LOOP
                    FETCH offers INTO offered;
                    EXIT WHEN NOT FOUND;
                    IF cardinality(array_positions(categories, offered.category)) < cap THEN
                        list := array_append(list, offered);
                        categories := categories || offered.category;
                    ELSE
                        crowded := array_append(crowded, offered);
                    END IF;
                    stories := stories || offered.story;
                    EXIT WHEN cardinality(list) = k;
                    -- Both sources mix their categories from the start, so by now no other is coming.
                    EXIT WHEN cardinality(crowded) >= 3 * pass * greatest(k, live.k);
                END LOOP;
                CLOSE offers;
                EXIT WHEN cardinality(list) = k;
            END LOOP;
            list := list || crowded;
        END;
    END IF;

    FOR i IN 1..cardinality(pins) LOOP
        list := list[:pin_ranks[i] - 1] || pins[i] || list[pin_ranks[i]:];
    END LOOP;

    RETURN QUERY
    SELECT e.ordinality::integer, e.article_id, e.score, e.model, e.reason, live.release_id, live.as_of
    FROM unnest(list[:k]) WITH ORDINALITY AS e;
END
$$;
REVOKE ALL ON FUNCTION ntl.recommend FROM PUBLIC;

CREATE VIEW ntl.recommendations AS
SELECT l.user_id, list.*
FROM ntl_data.releases AS r
JOIN ntl_data.lists AS l USING (release_id)
CROSS JOIN LATERAL ntl.recommend(l.user_id COLLATE "default", r.k) AS list
WHERE r.is_live;

-- One row, for a monitor: it goes by the clock, so it tells of a pipeline that has stopped altogether.
CREATE VIEW ntl.health AS
SELECT coalesce(release_age <= max_release_age AND event_age <= max_event_age, false) AS is_healthy,
       nullif(concat_ws('; ',
           CASE WHEN as_of IS NULL THEN 'no release is live'
                WHEN release_age > max_release_age THEN 'the live release is stale' END,
           CASE WHEN newest_event_at IS NULL THEN 'no read has been loaded'
                WHEN event_age > max_event_age THEN 'the newest event is stale' END
       ), '') AS problem,
       release_id, as_of, release_age, max_release_age, held_since, newest_event_at, event_age, max_event_age
FROM (
    SELECT ntl_data.to_time(max(CASE WHEN newest < clock.instant THEN newest ELSE starts_at END)) AS newest_event_at
    FROM ntl_data.volumes, (SELECT (extract(epoch FROM statement_timestamp()) * 1000000)::bigint AS instant) AS clock
    WHERE log = 'reads' AND events > 0 AND starts_at < clock.instant  -- a read stamped ahead hides no silence
) AS events
LEFT JOIN ntl_data.releases ON is_live
LEFT JOIN ntl_data.health_limits ON true
CROSS JOIN LATERAL (
    SELECT statement_timestamp() - as_of AS release_age, statement_timestamp() - newest_event_at AS event_age
) AS ages;
