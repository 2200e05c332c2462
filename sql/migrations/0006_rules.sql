-- The editors' rules: blocks of stories and subcategories, pending pins, and headlines in reasons.
-- New data goes into new tables, because adding a column would lock out ntl.recommend. The functions that
-- ntl.recommend called before keep their signatures, so that a call in progress at the commit can finish.

-- The comparison key of a category name. It ignores letter case, Unicode normalization and spaces around a slash.
-- lower() depends on the database's locale, so the case mapping is spelled out: that of Unicode 16 for the
-- letters of the Basic Multilingual Plane that NFKD leaves unchanged.
CREATE FUNCTION ntl_data.fold_name(name text) RETURNS text
LANGUAGE plpgsql IMMUTABLE STRICT PARALLEL SAFE AS $$
BEGIN
    IF octet_length(name) > length(name) THEN  -- never true under SQL_ASCII, which cannot normalize
        name := translate(
            normalize(name, NFKD),
            'ÆÐØÞĐĦŁŊŒŦƁƂƄƆƇƉƊƋƎƏƐƑƓƔƖƗƘƜƝƟƢƤƦƧƩƬƮƱƲƳƵƷƸƼǤǶǷȜȠȢȤȺȻȽȾɁɃɄɅɆɈɊɌɎͰͲͶͿΑΒΓΔΕΖΗΘΙΚΛΜΝΞΟΠΡΣΤΥΦΧ'
            'ΨΩϏϘϚϜϞϠϢϤϦϨϪϬϮϷϺϽϾϿЂЄЅІЈЉЊЋЏАБВГДЕЖЗИКЛМНОПРСТУФХЦЧШЩЪЫЬЭЮЯѠѢѤѦѨѪѬѮѰѲѴѸѺѼѾҀҊҌҎҐҒҔҖҘҚҜҞҠҢҤ'
            'ҦҨҪҬҮҰҲҴҶҸҺҼҾӀӃӅӇӉӋӍӔӘӠӨӶӺӼӾԀԂԄԆԈԊԌԎԐԒԔԖԘԚԜԞԠԢԤԦԨԪԬԮԱԲԳԴԵԶԷԸԹԺԻԼԽԾԿՀՁՂՃՄՅՆՇՈՉՊՋՌՍՎՏՐՑՒՓՔՕՖ'
            'ႠႡႢႣႤႥႦႧႨႩႪႫႬႭႮႯႰႱႲႳႴႵႶႷႸႹႺႻႼႽႾႿჀჁჂჃჄჅჇჍᎠᎡᎢᎣᎤᎥᎦᎧᎨᎩᎪᎫᎬᎭᎮᎯᎰᎱᎲᎳᎴᎵᎶᎷᎸᎹᎺᎻᎼᎽᎾᎿᏀᏁᏂᏃᏄᏅᏆᏇᏈᏉᏊᏋᏌᏍᏎᏏᏐᏑ'
            'ᏒᏓᏔᏕᏖᏗᏘᏙᏚᏛᏜᏝᏞᏟᏠᏡᏢᏣᏤᏥᏦᏧᏨᏩᏪᏫᏬᏭᏮᏯᏰᏱᏲᏳᏴᏵᲉᲐᲑᲒᲓᲔᲕᲖᲗᲘᲙᲚᲛᲜᲝᲞᲟᲠᲡᲢᲣᲤᲥᲦᲧᲨᲩᲪᲫᲬᲭᲮᲯᲰᲱᲲᲳᲴᲵᲶᲷᲸᲹᲺᲽᲾᲿẞỺỼỾℲↃⰀ'
            'ⰁⰂⰃⰄⰅⰆⰇⰈⰉⰊⰋⰌⰍⰎⰏⰐⰑⰒⰓⰔⰕⰖⰗⰘⰙⰚⰛⰜⰝⰞⰟⰠⰡⰢⰣⰤⰥⰦⰧⰨⰩⰪⰫⰬⰭⰮⰯⱠⱢⱣⱤⱧⱩⱫⱭⱮⱯⱰⱲⱵⱾⱿⲀⲂⲄⲆⲈⲊⲌⲎⲐⲒⲔⲖⲘⲚⲜⲞⲠⲢⲤⲦⲨⲪⲬⲮⲰⲲⲴⲶ'
            'ⲸⲺⲼⲾⳀⳂⳄⳆⳈⳊⳌⳎⳐⳒⳔⳖⳘⳚⳜⳞⳠⳢⳫⳭⳲꙀꙂꙄꙆꙈꙊꙌꙎꙐꙒꙔꙖꙘꙚꙜꙞꙠꙢꙤꙦꙨꙪꙬꚀꚂꚄꚆꚈꚊꚌꚎꚐꚒꚔꚖꚘꚚꜢꜤꜦꜨꜪꜬꜮꜲꜴꜶꜸꜺꜼꜾꝀꝂꝄꝆꝈꝊꝌꝎꝐꝒꝔꝖꝘꝚ'
            'ꝜꝞꝠꝢꝤꝦꝨꝪꝬꝮꝹꝻꝽꝾꞀꞂꞄꞆꞋꞍꞐꞒꞖꞘꞚꞜꞞꞠꞢꞤꞦꞨꞪꞫꞬꞭꞮꞰꞱꞲꞳꞴꞶꞸꞺꞼꞾꟀꟂꟄꟅꟆꟇꟉꟋꟌꟐꟖꟘꟚꟜꟵ',
            'æðøþđħłŋœŧɓƃƅɔƈɖɗƌǝəɛƒɠɣɩɨƙɯɲɵƣƥʀƨʃƭʈʊʋƴƶʒƹƽǥƕƿȝƞȣȥⱥȼƚⱦɂƀʉʌɇɉɋɍɏͱͳͷϳαβγδεζηθικλμνξοπρστυφχ'
            'ψωϗϙϛϝϟϡϣϥϧϩϫϭϯϸϻͻͼͽђєѕіјљњћџабвгдежзиклмнопрстуфхцчшщъыьэюяѡѣѥѧѩѫѭѯѱѳѵѹѻѽѿҁҋҍҏґғҕҗҙқҝҟҡңҥ'
            'ҧҩҫҭүұҳҵҷҹһҽҿӏӄӆӈӊӌӎӕәӡөӷӻӽӿԁԃԅԇԉԋԍԏԑԓԕԗԙԛԝԟԡԣԥԧԩԫԭԯաբգդեզէըթժիլխծկհձղճմյնշոչպջռսվտրցւփքօֆ'
            'ⴀⴁⴂⴃⴄⴅⴆⴇⴈⴉⴊⴋⴌⴍⴎⴏⴐⴑⴒⴓⴔⴕⴖⴗⴘⴙⴚⴛⴜⴝⴞⴟⴠⴡⴢⴣⴤⴥⴧⴭꭰꭱꭲꭳꭴꭵꭶꭷꭸꭹꭺꭻꭼꭽꭾꭿꮀꮁꮂꮃꮄꮅꮆꮇꮈꮉꮊꮋꮌꮍꮎꮏꮐꮑꮒꮓꮔꮕꮖꮗꮘꮙꮚꮛꮜꮝꮞꮟꮠꮡ'
            'ꮢꮣꮤꮥꮦꮧꮨꮩꮪꮫꮬꮭꮮꮯꮰꮱꮲꮳꮴꮵꮶꮷꮸꮹꮺꮻꮼꮽꮾꮿᏸᏹᏺᏻᏼᏽᲊაბგდევზთიკლმნოპჟრსტუფქღყშჩცძწჭხჯჰჱჲჳჴჵჶჷჸჹჺჽჾჿßỻỽỿⅎↄⰰ'
            'ⰱⰲⰳⰴⰵⰶⰷⰸⰹⰺⰻⰼⰽⰾⰿⱀⱁⱂⱃⱄⱅⱆⱇⱈⱉⱊⱋⱌⱍⱎⱏⱐⱑⱒⱓⱔⱕⱖⱗⱘⱙⱚⱛⱜⱝⱞⱟⱡɫᵽɽⱨⱪⱬɑɱɐɒⱳⱶȿɀⲁⲃⲅⲇⲉⲋⲍⲏⲑⲓⲕⲗⲙⲛⲝⲟⲡⲣⲥⲧⲩⲫⲭⲯⲱⲳⲵⲷ'
            'ⲹⲻⲽⲿⳁⳃⳅⳇⳉⳋⳍⳏⳑⳓⳕⳗⳙⳛⳝⳟⳡⳣⳬⳮⳳꙁꙃꙅꙇꙉꙋꙍꙏꙑꙓꙕꙗꙙꙛꙝꙟꙡꙣꙥꙧꙩꙫꙭꚁꚃꚅꚇꚉꚋꚍꚏꚑꚓꚕꚗꚙꚛꜣꜥꜧꜩꜫꜭꜯꜳꜵꜷꜹꜻꜽꜿꝁꝃꝅꝇꝉꝋꝍꝏꝑꝓꝕꝗꝙꝛ'
            'ꝝꝟꝡꝣꝥꝧꝩꝫꝭꝯꝺꝼᵹꝿꞁꞃꞅꞇꞌɥꞑꞓꞗꞙꞛꞝꞟꞡꞣꞥꞧꞩɦɜɡɬɪʞʇʝꭓꞵꞷꞹꞻꞽꞿꟁꟃꞔʂᶎꟈꟊɤꟍꟑꟗꟙꟛƛꟶ'
        );
        -- Lower case is ambiguous for the final sigma, the Turkish dotted and dotless i, and the sharp s.
        name := translate(lower(name COLLATE "C"), 'ςı', 'σi');
        name := replace(replace(name, 'i' || chr(775), 'i'), 'ß', 'ss');
    END IF;
    name := btrim(regexp_replace(lower(name COLLATE "C"), '[ \t\n\v\f\r]+', ' ', 'g'));
    RETURN replace(replace(name, ' /', '/'), '/ ', '/');
END
$$;

-- INCLUDE permits an index-only scan, so ntl.recommend reads the keys and does not compute them.
CREATE INDEX blocked_category_keys ON ntl.blocks (ntl_data.fold_name(category)) INCLUDE (category)
WHERE category IS NOT NULL;

-- The keys by which a block can name an article's category: `sports`, `football` and `sports/football`.
CREATE FUNCTION ntl_data.get_category_keys(category text, subcategory text) RETURNS text[]
LANGUAGE plpgsql IMMUTABLE PARALLEL SAFE AS $$
BEGIN
    category := ntl_data.fold_name(category);
    subcategory := ntl_data.fold_name(subcategory);
    RETURN array_remove(ARRAY[category, subcategory, category || '/' || subcategory], NULL);
END
$$;

CREATE TABLE ntl_data.candidate_categories (
    release_id    integer,
    article_id    text COLLATE "C",
    category_keys text[] NOT NULL,
    PRIMARY KEY (release_id, article_id)
) WITH (vacuum_truncate = false, toast.vacuum_truncate = false);

CREATE FUNCTION ntl_data.index_candidate_categories(of_release integer) RETURNS void
LANGUAGE sql SET jit = off AS $$
    INSERT INTO ntl_data.candidate_categories (release_id, article_id, category_keys)
    SELECT of_release, unnest(article_ids), category_keys
    FROM (
        SELECT array_agg(c.article_id) AS article_ids, ntl_data.get_category_keys(c.category, a.subcategory)
        FROM ntl_data.candidates AS c
        LEFT JOIN LATERAL (SELECT subcategory FROM ntl.articles WHERE article_id = c.article_id LIMIT 1) AS a ON true
        WHERE c.release_id = of_release
        GROUP BY c.category, a.subcategory OFFSET 0  -- computes the keys once per group
    ) AS groups (article_ids, category_keys)
$$;
SELECT ntl_data.index_candidate_categories(release_id) FROM ntl_data.releases WHERE NOT is_expired;

-- The articles, candidates or not, whose story has other articles, and those that a rule named when they were compared.
-- `story` is unrelated to candidates.story. Neither index starts with release_id, so a probe cannot use the wrong one.
CREATE TABLE ntl_data.story_members (
    release_id integer,
    article_id text COLLATE "C",
    story      integer NOT NULL,
    PRIMARY KEY (article_id, release_id)
) WITH (vacuum_truncate = false, toast.vacuum_truncate = false);
CREATE INDEX ON ntl_data.story_members (story, release_id);

INSERT INTO ntl_data.story_members (release_id, article_id, story)
SELECT release_id, article_id, story
FROM (SELECT *, count(*) OVER (PARTITION BY release_id, story) AS member_count FROM ntl_data.candidates) AS c
WHERE member_count > 1;

-- The article whose headline a reason quotes. A release has rows only if serving.quote_headlines was set.
CREATE TABLE ntl_data.quoted_articles (
    release_id integer,
    reason     text COLLATE "C",
    article_id text,
    PRIMARY KEY (release_id, reason, article_id)
) WITH (vacuum_truncate = false);

-- Existing releases were made without that setting, so their quotations are removed.
UPDATE ntl_data.reasons SET reason = 'because you read a related article' WHERE starts_with(reason, 'because you read “');
UPDATE ntl_data.releases
SET glossary = regexp_replace(glossary::text, pattern, replacement, 'g')::jsonb,
    overview = regexp_replace(overview::text, pattern, replacement, 'g')::jsonb
FROM (VALUES ('(?<!\\)"because you read “([^"\\]|\\.)*"', '"because you read a related article"')) AS json_string (pattern, replacement);

-- Not inlined: few entries need it, and its plan would be initialized in every call of ntl.recommend.
CREATE FUNCTION ntl_data.is_story_blocked(of_release integer, of_story integer) RETURNS boolean
LANGUAGE plpgsql STABLE PARALLEL SAFE AS $$
BEGIN
    RETURN EXISTS (
        SELECT FROM ntl_data.story_members AS member
        WHERE member.release_id = of_release AND member.story = of_story
          AND EXISTS (SELECT FROM ntl.blocks WHERE article_id = member.article_id COLLATE "default" OFFSET 0)
    );
END
$$;

-- A row if the article is withdrawn at the statement's time, or if it, its story or its category is blocked.
-- `of_category` and `of_subcategory` are needed only for an article that is not a candidate of the release.
CREATE FUNCTION ntl_data.find_bans(of_release integer, of_article text, of_category text, of_subcategory text)
RETURNS SETOF integer
LANGUAGE sql STABLE AS $$
    SELECT 1
    -- Each first EXISTS runs once per statement, and skips the probes while there is nothing to find.
    WHERE EXISTS (SELECT FROM ntl.blocks WHERE article_id IS NOT NULL)
          AND (
              EXISTS (SELECT FROM ntl.blocks WHERE article_id = of_article OFFSET 0)
              OR (
                  SELECT ntl_data.is_story_blocked(of_release, story) FROM ntl_data.story_members
                  WHERE article_id = of_article AND release_id = of_release
              )
          )
       OR EXISTS (SELECT FROM ntl.blocks WHERE category IS NOT NULL)
          AND coalesce(
              (
                  SELECT category_keys FROM ntl_data.candidate_categories
                  WHERE release_id = of_release AND article_id = of_article
              ),
              ntl_data.get_category_keys(of_category, of_subcategory)
          ) && ARRAY(SELECT ntl_data.fold_name(category) FROM ntl.blocks WHERE category IS NOT NULL ORDER BY 1)
       OR EXISTS (SELECT FROM ntl_data.withdrawn)
          AND EXISTS (
              SELECT FROM ntl_data.withdrawn
              WHERE article_id = of_article AND withdrawn_at <= statement_timestamp() OFFSET 0
          )
$$;

-- The same for a candidate of the live release.
CREATE OR REPLACE FUNCTION ntl_data.bans(of_article text, of_category text) RETURNS SETOF integer
LANGUAGE sql STABLE AS $$
    SELECT 1 FROM ntl_data.releases AS live, ntl_data.find_bans(live.release_id, of_article, of_category, NULL)
    WHERE live.is_live
$$;

-- The same for any article, with its category and subcategory from the catalog.
CREATE FUNCTION ntl_data.is_banned(of_release integer, of_article text) RETURNS boolean
LANGUAGE plpgsql STABLE PARALLEL SAFE AS $$
DECLARE
    article_category text;
    article_subcategory text;
BEGIN
    IF EXISTS (SELECT FROM ntl.blocks WHERE category IS NOT NULL) THEN
        SELECT category, subcategory INTO article_category, article_subcategory
        FROM ntl.articles WHERE article_id = of_article;
    END IF;
    RETURN EXISTS (SELECT FROM ntl_data.find_bans(of_release, of_article, article_category, article_subcategory));
END
$$;

-- A reason that quotes a headline, or its generic text if that article is blocked or withdrawn.
CREATE FUNCTION ntl_data.redact_reason(of_release integer, of_reason text) RETURNS text
LANGUAGE plpgsql STABLE PARALLEL SAFE AS $$
BEGIN
    PERFORM FROM ntl_data.quoted_articles
    WHERE release_id = of_release AND reason = of_reason AND ntl_data.is_banned(of_release, article_id);
    RETURN CASE WHEN FOUND THEN 'because you read a related article' ELSE of_reason END;
END
$$;

-- NULL if an article that is not a candidate can be pinned at the statement's time, else why its pin is pending.
-- An article without a published_at is a draft if a tenth of the newest articles have one. ntl.articles cannot
-- tell, because it substitutes the first read, which may be an editor's preview.
CREATE FUNCTION ntl_data.get_pending_cause(of_article text) RETURNS text
LANGUAGE plpgsql STABLE PARALLEL SAFE AS $$
DECLARE
    publication_time bigint;
BEGIN
    SELECT published_at INTO publication_time FROM ntl_data.revisions
    WHERE article = (SELECT key FROM ntl_data.article_names WHERE name = of_article) AND in_force
    ORDER BY updated_at DESC LIMIT 1;
    IF NOT FOUND THEN
        RETURN 'not loaded';
    ELSIF publication_time IS NULL THEN
        PERFORM FROM (SELECT published_at FROM ntl_data.revisions WHERE in_force ORDER BY article DESC LIMIT 100) AS newest
        HAVING 10 * count(published_at) >= count(*);
        RETURN CASE WHEN FOUND THEN 'not published' END;
    END IF;
    RETURN CASE WHEN ntl_data.to_time(publication_time) > statement_timestamp() THEN 'not published' END;
END
$$;

-- The pins that have not expired.
CREATE VIEW ntl_data.pin_states AS
SELECT p.*, ntl_data.is_banned(live.release_id, p.article_id) AS is_banned,
       CASE WHEN NOT EXISTS (SELECT FROM ntl_data.candidates WHERE release_id = live.release_id AND article_id = p.article_id)
            THEN ntl_data.get_pending_cause(p.article_id) END AS pending_cause
FROM ntl.pins AS p
LEFT JOIN ntl_data.releases AS live ON live.is_live
WHERE p.until > statement_timestamp();

-- Every name that a block of a category can match, as the catalog spells it.
CREATE FUNCTION ntl_data.list_category_names() RETURNS SETOF text
LANGUAGE sql STABLE AS $$
    SELECT DISTINCT name
    FROM (
        SELECT category, subcategory FROM ntl_data.revisions WHERE in_force
        UNION
        SELECT category, NULL FROM ntl_data.candidates WHERE release_id = (SELECT release_id FROM ntl_data.releases WHERE is_live)
    ) AS pairs, unnest(ARRAY[category, subcategory, category || ' / ' || subcategory]) AS name
    WHERE name IS NOT NULL
$$;

CREATE VIEW ntl_data.block_states AS
SELECT b.*,
       CASE WHEN b.article_id IS NULL
            THEN ntl_data.fold_name(b.category) IN (SELECT ntl_data.fold_name(name) FROM ntl_data.list_category_names() AS name)
            ELSE ntl_data.get_pending_cause(b.article_id) IS DISTINCT FROM 'not loaded'
       END AS is_matched
FROM ntl.blocks AS b;

CREATE FUNCTION ntl_data.warn_of_unmatched_block() RETURNS trigger
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET jit = off AS $$
BEGIN
    IF NOT (SELECT is_matched FROM ntl_data.block_states WHERE block_id = NEW.block_id) THEN
        RAISE WARNING 'The block of % matches no loaded article.',
            coalesce('article_id ' || to_json(NEW.article_id), 'category ' || to_json(NEW.category))
            USING HINT = 'Check the spelling. The block applies as soon as a matching article is loaded.';
    END IF;
    RETURN NULL;
END
$$;
CREATE TRIGGER warn_if_unmatched AFTER INSERT OR UPDATE ON ntl.blocks
FOR EACH ROW EXECUTE FUNCTION ntl_data.warn_of_unmatched_block();

CREATE FUNCTION ntl_data.warn_of_pending_pin() RETURNS trigger
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    cause text := (SELECT pending_cause FROM ntl_data.pin_states WHERE article_id = NEW.article_id);
BEGIN
    IF cause IS NOT NULL THEN
        RAISE WARNING 'The pin of article_id % is pending: the article is %.', to_json(NEW.article_id), cause
            USING HINT = 'The pin applies as soon as the article is loaded and published.';
    END IF;
    RETURN NULL;
END
$$;
CREATE TRIGGER warn_if_pending AFTER INSERT OR UPDATE ON ntl.pins
FOR EACH ROW EXECUTE FUNCTION ntl_data.warn_of_pending_pin();

-- The entries of a stored list that may be shown, in order. Category and story cost a probe per entry,
-- so they are NULL unless `in_full` is set.
CREATE OR REPLACE FUNCTION ntl_data.allowed(
    of_release integer, glossary jsonb, entries bit varying, model text, exclude text[], hidden integer[],
    in_full boolean
) RETURNS SETOF ntl_data.entry
LANGUAGE sql STABLE AS $$
    SELECT e.candidate, e.article_id, c.category, c.story, e.score, model, e.reason
    FROM ntl_data.spelled(of_release, glossary, entries) AS e
    LEFT JOIN LATERAL (
        SELECT category, story FROM ntl_data.candidates
        WHERE in_full AND release_id = of_release AND candidate = e.candidate OFFSET 0
    ) AS c ON true
    WHERE e.article_id <> ALL (exclude) AND e.candidate <> ALL (hidden)
      AND NOT EXISTS (SELECT FROM ntl_data.find_bans(of_release, e.article_id, NULL, NULL) OFFSET 0)
    ORDER BY e.place
$$;

-- STABLE gives all of its statements one snapshot, so a call never mixes two releases. The planner's
-- settings keep the cached plans right for tables that were empty when they were last analyzed.
-- `k` decides only where the list ends, never its order, so a shorter list is the head of a longer one.
CREATE OR REPLACE FUNCTION ntl.recommend(user_id text, k integer DEFAULT 15, exclude text[] DEFAULT '{}')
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
    entry_count integer;  -- k, less the pins
    list ntl_data.entry[];
BEGIN
    exclude := coalesce(array_remove(exclude, NULL), '{}');
    SELECT r.release_id, r.as_of, r.k, r.category_share, r.default_model, r.glossary,
           coalesce(l.entries, r.default_entries) AS entries, coalesce(l.seen, '{}') AS seen_stories,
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

    -- A stored list already meets the story rule and the cap per category.
    head := substring(live.entries, 1, 88 * k);
    IF length(head) = 88 * k AND cardinality(exclude) = 0 AND NOT live.has_pins AND NOT live.has_bans THEN
        RETURN QUERY
        SELECT e.place::integer, e.article_id, e.score, live.model, e.reason, live.release_id, live.as_of
        FROM ntl_data.spelled(live.release_id, glossary, head) AS e;
        RETURN;
    END IF;

    -- A pinned article need not be a candidate: it may be newer than the release, or days old.
    entry_count := k;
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
              AND coalesce(c.story, -1) <> ALL (live.seen_stories)
            ORDER BY p.rank, p.pinned_at DESC, p.article_id
        LOOP
            CONTINUE WHEN pin.story = ANY (pinned);
            IF pin.story IS NULL THEN
                CONTINUE WHEN ntl_data.get_pending_cause(pin.article_id) IS NOT NULL;
                CONTINUE WHEN live.has_bans AND ntl_data.is_banned(live.release_id, pin.article_id);
                CONTINUE WHEN EXISTS (
                    SELECT FROM ntl_data.pinned_readers AS r
                    WHERE r.user_id = recommend.user_id AND r.article_id = pin.article_id
                );
            ELSIF live.has_bans THEN
                CONTINUE WHEN EXISTS (SELECT FROM ntl_data.find_bans(live.release_id, pin.article_id, NULL, NULL));
            END IF;
            pinned := pinned || coalesce(pin.story, -1) || pin.retellings;
            pins := pins || ROW(NULL, pin.article_id, NULL, NULL, NULL, 'pin', 'picked by the editors')::ntl_data.entry;
            pin_ranks := pin_ranks || greatest(least(pin.rank, k + 1), pin_ranks[cardinality(pin_ranks)] + 1);
            IF pin_ranks[cardinality(pin_ranks)] <= k THEN entry_count := entry_count - 1; END IF;
        END LOOP;
    END IF;

    -- The first page of the stored list, a page being the release's k entries.
    head := substring(live.entries, 1, 88 * live.k);
    list := ARRAY(
        SELECT e FROM ntl_data.allowed(live.release_id, glossary, head, live.model, exclude, pinned, false) AS e
        LIMIT entry_count
    );

    -- Fill one page at a time from the rest of the stored list, then from the default list. An entry over its
    -- category's cap is deferred: it ends the page if nothing else can, and is otherwise tried first on the next page.
    IF cardinality(list) < entry_count THEN
        DECLARE
            page_end integer := 0;
            cap integer;
            is_cap_lifted boolean;  -- for the rest of the page, because no other category is left
            exempt integer[] := '{}';  -- the stored candidates up to page_end, whose ranking has applied the cap
            stories integer[];
            categories text[];
            queue ntl_data.entry[] := '{}';  -- fetched, and not in the list yet
            queue_index integer;  -- of the next one to try on this page
            source bit varying := substring(live.entries, 88 * live.k + 1);
            source_model text := live.model;
            is_default_source boolean := false;
            is_exhausted boolean := false;
            offers refcursor;
            offered ntl_data.entry;
        BEGIN
            SELECT live.seen_stories || array_agg(c.story), coalesce(array_agg(c.category), '{}')
            INTO stories, categories
            FROM unnest(list) AS e, LATERAL (
                SELECT story, category FROM ntl_data.candidates AS c
                WHERE c.release_id = live.release_id AND c.candidate = e.candidate OFFSET 0
            ) AS c;
            WHILE cardinality(list) < entry_count LOOP
                IF cardinality(list) >= page_end THEN
                    page_end := (cardinality(list) / live.k + 1) * live.k;
                    cap := greatest(1, floor(live.category_share * page_end + 1e-9));
                    is_cap_lifted := false;
                    queue_index := 1;
                    IF page_end > live.k AND 88 * cardinality(exempt) < length(live.entries) THEN
                        head := substring(live.entries, 1, 88 * page_end);
                        exempt := ARRAY(SELECT e.candidate FROM ntl_data.unpack(head) AS e);
                    END IF;
                END IF;

                IF queue_index <= cardinality(queue) THEN
                    offered := queue[queue_index];
                    IF is_cap_lifted OR offered.candidate = ANY (exempt)
                        OR cardinality(array_positions(categories, offered.category)) < cap
                    THEN
                        list := array_append(list, offered);
                        categories := categories || offered.category;
                        queue := queue[:queue_index - 1] || queue[queue_index + 1:];
                    ELSE
                        queue_index := queue_index + 1;
                    END IF;
                -- The default list mixes its categories from the start, so after six pages no other is coming.
                ELSIF is_exhausted OR (is_default_source AND cardinality(queue) >= 6 * live.k) THEN
                    EXIT WHEN cardinality(queue) = 0;
                    is_cap_lifted := true;
                    queue_index := 1;
                ELSE
                    IF offers IS NULL THEN
                        -- A FOR loop would fetch ten at once, where one or two are usually enough.
                        OPEN offers NO SCROLL FOR
                            SELECT *
                            FROM ntl_data.allowed(live.release_id, glossary, source, source_model, exclude, pinned, true)
                            WHERE story <> ALL (stories);
                    END IF;
                    FETCH offers INTO offered;
                    IF FOUND THEN
                        stories := stories || offered.story;
                        queue := array_append(queue, offered);
                    ELSE
                        CLOSE offers;
                        offers := NULL;
                        is_exhausted := is_default_source;
                        is_default_source := true;
                        -- Concatenating decompresses it once, not for each entry.
                        SELECT r.reserve_entries || B'', r.default_model INTO source, source_model
                        FROM ntl_data.releases AS r WHERE r.release_id = live.release_id AND NOT is_exhausted;
                    END IF;
                END IF;
            END LOOP;
            IF offers IS NOT NULL THEN CLOSE offers; END IF;
        END;
    END IF;

    FOR i IN 1..cardinality(pins) LOOP
        list := list[:pin_ranks[i] - 1] || pins[i] || list[pin_ranks[i]:];
    END LOOP;

    RETURN QUERY
    SELECT e.ordinality::integer, e.article_id, e.score, e.model,
           CASE WHEN live.has_bans AND starts_with(e.reason, 'because you read “')
                THEN ntl_data.redact_reason(live.release_id, e.reason) ELSE e.reason END,
           live.release_id, live.as_of
    FROM unnest(list[:k]) WITH ORDINALITY AS e;
END
$$;
