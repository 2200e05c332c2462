-- The logs. Every bigint that is a time counts microseconds since 1970.

CREATE FUNCTION ntl_data.to_time(instant bigint) RETURNS timestamptz
LANGUAGE sql STABLE PARALLEL SAFE
RETURN CASE WHEN abs(instant) < 4611686018427387904 THEN timestamptz 'epoch' + instant * interval '1 microsecond' END;

-- The integer at a position, counted from 0, of a packed big-endian array.
CREATE FUNCTION ntl_data.int4_at(packed bytea, place integer) RETURNS integer
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN get_byte(packed, place * 4) << 24 | (get_byte(packed, place * 4 + 1) << 16)
    | (get_byte(packed, place * 4 + 2) << 8) | get_byte(packed, place * 4 + 3);

CREATE FUNCTION ntl_data.int8_at(packed bytea, place integer) RETURNS bigint
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN ntl_data.int4_at(packed, place * 2)::bigint << 32 | (ntl_data.int4_at(packed, place * 2 + 1) & 4294967295);

CREATE TABLE ntl_data.log_state (
    only_row boolean PRIMARY KEY DEFAULT true CHECK (only_row),
    epoch    text NOT NULL DEFAULT replace(gen_random_uuid()::text, '-', ''),  -- changes when events are taken out
    secret   bytea NOT NULL DEFAULT uuid_send(gen_random_uuid()) || uuid_send(gen_random_uuid())
);
INSERT INTO ntl_data.log_state DEFAULT VALUES;

-- The latest change to the logs that matters to the instants after `since`.
CREATE TABLE ntl_data.changes (since bigint PRIMARY KEY, revision bigint NOT NULL);

-- Hashes of user ids, keyed with log_state.secret.
CREATE TABLE ntl_data.forgotten (digest bytea PRIMARY KEY);

-- Each file as it was last seen.
CREATE TABLE ntl_data.files (
    source  text NOT NULL,
    path    text COLLATE "C" NOT NULL,
    stamp   text NOT NULL,  -- of its size and times, which spares reading it again
    digest  text NOT NULL,  -- of its content
    reading text NOT NULL,  -- of the settings it was read with
    state   text NOT NULL CHECK (state IN ('loaded', 'refused', 'unloaded')),
    problem text,
    seen_at timestamptz NOT NULL DEFAULT now(),
    PRIMARY KEY (source, path)
);

-- Each content of a file that is in the logs. A file that was overwritten has several.
CREATE TABLE ntl_data.deliveries (
    delivery  integer GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    source    text NOT NULL,
    path      text COLLATE "C" NOT NULL,
    size      bigint NOT NULL,
    digest    text NOT NULL,
    accepted  bigint NOT NULL DEFAULT 0,
    filtered  bigint NOT NULL DEFAULT 0,
    rejected  bigint NOT NULL DEFAULT 0,
    loaded_at timestamptz NOT NULL DEFAULT now()
);
CREATE INDEX ON ntl_data.deliveries (source, path);

-- It holds no part of the row, and so nothing about a user.
CREATE TABLE ntl.rejected_rows (
    file        text COLLATE "C" NOT NULL,
    line        bigint NOT NULL,
    reason      text NOT NULL,
    source      text NOT NULL,
    rejected_at timestamptz NOT NULL DEFAULT now()
);
CREATE INDEX ON ntl.rejected_rows (file);

-- The integer key of each id and name.
CREATE TABLE ntl_data.names (kind text NOT NULL, key integer NOT NULL, name text COLLATE "C" NOT NULL)
PARTITION BY LIST (kind);
CREATE TABLE ntl_data.user_names PARTITION OF ntl_data.names (PRIMARY KEY (key), UNIQUE (name)) FOR VALUES IN ('user');
CREATE TABLE ntl_data.article_names PARTITION OF ntl_data.names (PRIMARY KEY (key), UNIQUE (name)) FOR VALUES IN ('article');
CREATE TABLE ntl_data.app_names PARTITION OF ntl_data.names (PRIMARY KEY (key), UNIQUE (name)) FOR VALUES IN ('app');
CREATE TABLE ntl_data.genre_names PARTITION OF ntl_data.names (PRIMARY KEY (key), UNIQUE (name)) FOR VALUES IN ('genre');
CREATE TABLE ntl_data.category_names PARTITION OF ntl_data.names (PRIMARY KEY (key), UNIQUE (name)) FOR VALUES IN ('category');

-- Every log is a set of facts, each stored once:
--
--   log       owner    item     at            detail
--   reads     user     article  read_at       rating, in millionths
--   installs  user     app      installed_at  genre
--   totals    user     genre    known from    count
--   apps      app      0        updated_at    genre
--   articles  article  0        updated_at    digest of a row of ntl_data.revisions
--
-- A cell holds the facts of 16,384 owners, and for reads of one UTC day. Its chunks are stretches of it, as packed
-- arrays, because a row and an index entry for each event would cost ten times as much to write and to read.
CREATE TABLE ntl_data.chunks (
    log       text NOT NULL,
    day       integer NOT NULL,  -- since 1970, and 0 for all logs but reads
    bucket    integer NOT NULL,  -- owner >> 14
    start     integer NOT NULL,  -- the position in the cell of its first fact
    length    integer NOT NULL,
    pairs     bytea NOT NULL,    -- int4 owner, int4 item
    ats       bytea,             -- int8, -2^62 for none; NULL if none has one
    details   bytea,             -- int4 or int8, -1 for none; NULL if none has one
    originals bytea,             -- the times and details as first stored, where they have changed since
    PRIMARY KEY (log, day, bucket, start)
);
ALTER TABLE ntl_data.chunks ALTER pairs SET STORAGE EXTERNAL, ALTER ats SET STORAGE EXTERNAL,
    ALTER details SET STORAGE EXTERNAL, ALTER originals SET STORAGE EXTERNAL;

-- What a delivery said about a cell, so that any other can be taken back: the positions of its facts, and their
-- times and details where these differ from the originals. Compressed, a repeat takes next to no room.
CREATE TABLE ntl_data.claims (
    log      text NOT NULL,
    day      integer NOT NULL,
    bucket   integer NOT NULL,
    delivery integer NOT NULL,
    part     integer NOT NULL,  -- a large file is stored in parts, in the order of its lines
    length   integer NOT NULL,
    packed   bytea NOT NULL,
    PRIMARY KEY (log, day, bucket, delivery, part)
);
CREATE INDEX ON ntl_data.claims (delivery);

CREATE VIEW ntl_data.facts AS
SELECT chunk.log, chunk.day, chunk.bucket,
       ntl_data.int4_at(whole.pairs, place * 2) AS owner,
       ntl_data.int4_at(whole.pairs, place * 2 + 1) AS item,
       coalesce(ntl_data.int8_at(whole.ats, place), -4611686018427387904) AS at,
       nullif(CASE octet_length(whole.details) / chunk.length
                  WHEN 4 THEN ntl_data.int4_at(whole.details, place)
                  ELSE ntl_data.int8_at(whole.details, place)
              END, -1) AS detail
FROM ntl_data.chunks AS chunk,
     -- Fetches each array once, and not once for every fact.
     LATERAL (SELECT chunk.pairs || '' AS pairs, chunk.ats || '' AS ats, chunk.details || '' AS details OFFSET 0) AS whole,
     generate_series(0, octet_length(whole.pairs) / 8 - 1) AS place;

-- Each distinct row that was delivered for an article.
CREATE TABLE ntl_data.revisions (
    digest       bigint NOT NULL,
    updated_at   bigint NOT NULL,  -- -2^62 for none
    published_at bigint,
    withdrawn_at bigint,
    article      integer NOT NULL,
    in_force     boolean NOT NULL,  -- false if another with the same updated_at wins
    category     text NOT NULL,
    subcategory  text,
    title        text,
    text         text
);
CREATE INDEX ON ntl_data.revisions (article);
CREATE INDEX ON ntl_data.revisions (published_at);

-- The articles whose latest revision has a withdrawn_at, which may be yet to come.
CREATE TABLE ntl_data.withdrawn (article_id text PRIMARY KEY, withdrawn_at timestamptz NOT NULL);

-- The first read of each of a bucket's 16,384 articles: int8, 2^62 for none. It outlasts the retention of reads.
CREATE TABLE ntl_data.first_reads (bucket integer PRIMARY KEY, ats bytea NOT NULL);
ALTER TABLE ntl_data.first_reads ALTER ats SET STORAGE EXTERNAL;

-- Events by the quarter of an hour, of which the days of every time zone are made.
CREATE TABLE ntl_data.volumes (
    log          text NOT NULL,
    starts_at    bigint NOT NULL,
    events       bigint NOT NULL,
    newest       bigint NOT NULL,
    crawler_rule text,  -- the settings under which its day was searched for crawlers; NULL if it has changed since
    PRIMARY KEY (log, starts_at)
);

CREATE TABLE ntl_data.crawlers (
    day      date NOT NULL,
    user_key integer NOT NULL,
    reads    integer NOT NULL,
    PRIMARY KEY (day, user_key)
);

-- For people.

CREATE VIEW ntl.files AS
SELECT file.path AS file, file.source, file.state, file.problem,
       delivery.accepted, delivery.filtered, delivery.rejected, file.seen_at
FROM ntl_data.files AS file
LEFT JOIN LATERAL (
    SELECT * FROM ntl_data.deliveries
    WHERE (source, path) = (file.source, file.path) AND file.state = 'loaded'
    ORDER BY delivery DESC LIMIT 1
) AS delivery ON true;

-- The planner cannot know how many facts a chunk holds, so these views look names up and leave it no join to get wrong.
CREATE VIEW ntl_data.user_facts AS
SELECT owner.name AS user_id, fact.*
FROM ntl_data.facts AS fact
JOIN ntl_data.user_names AS owner ON owner.key = fact.owner AND owner.key >> 14 = fact.bucket;

CREATE VIEW ntl.reads AS
SELECT user_id, (SELECT name FROM ntl_data.article_names WHERE key = item) AS article_id,
       ntl_data.to_time(at) AS read_at, detail / 1e6::float8 AS rating
FROM ntl_data.user_facts
WHERE log = 'reads';

-- A row for each (user, app), and one without an app for each (user, genre) total.
CREATE VIEW ntl.installs AS
SELECT user_id, (SELECT name FROM ntl_data.app_names WHERE key = item) AS app_id,
       (SELECT name FROM ntl_data.genre_names WHERE key = coalesce(detail, (
           (SELECT jsonb_object_agg(owner, detail ORDER BY at) FROM ntl_data.facts WHERE log = 'apps') -> item::text
       )::bigint)) AS genre,
       1::bigint AS count, ntl_data.to_time(at) AS installed_at
FROM ntl_data.user_facts
WHERE log = 'installs'
UNION ALL (
    SELECT DISTINCT ON (user_id, item) user_id, NULL, (SELECT name FROM ntl_data.genre_names WHERE key = item), detail,
           ntl_data.to_time(at)
    FROM ntl_data.user_facts
    WHERE log = 'totals'
    ORDER BY user_id, item, at DESC
);

-- The latest revision of each article.
CREATE VIEW ntl.articles AS
SELECT article.name AS article_id, revision.category, revision.subcategory, revision.title, revision.text,
       ntl_data.to_time(coalesce(revision.published_at, (
           SELECT ntl_data.int8_at(substring(ats FROM (article.key & 16383) * 8 + 1 FOR 8), 0)
           FROM ntl_data.first_reads WHERE bucket = article.key >> 14
       ))) AS published_at,
       ntl_data.to_time(revision.withdrawn_at) AS withdrawn_at, ntl_data.to_time(revision.updated_at) AS updated_at
FROM ntl_data.article_names AS article
JOIN ntl_data.revisions AS revision ON revision.article = article.key AND revision.in_force
WHERE NOT EXISTS (
    SELECT FROM ntl_data.revisions AS later
    WHERE later.article = revision.article AND later.in_force AND later.updated_at > revision.updated_at
);

CREATE VIEW ntl.crawlers AS
SELECT crawler.day, reader.name AS user_id, crawler.reads
FROM ntl_data.crawlers AS crawler JOIN ntl_data.user_names AS reader ON reader.key = crawler.user_key;
