-- Implicit withdrawals, revisions that are stored once per content, and rereads. Times are in microseconds since 1970.

-- Two more logs in ntl_data.chunks. Their detail is the time of a withdrawal, or -2 for an article that is listed.
--
--   log        owner    item  at          a delivery claims
--   statuses   article  0     updated_at  each row, if `where` tests a publication status
--   omissions  article  0     none        the articles that it dropped from its file, and dropped ones that it lists
--
-- The digest in the articles log now leaves updated_at out, so that ntl_data.revisions has one row per distinct content.
-- It is negative if the row has a withdrawn_at. Existing digests stay valid: each stands for a content of its own.

-- A span is a run of an article's consecutive updates with the same content. revisions.updated_at is the start of the
-- content's latest span. A content has no row here if it has one span, of one update, and no implicit withdrawal.
CREATE TABLE ntl_data.revision_spans (
    article         integer NOT NULL,
    starts_at       bigint NOT NULL,
    last_updated_at bigint NOT NULL,
    digest          bigint NOT NULL,
    withdrawn_at    bigint,  -- from the statuses and omissions logs
    PRIMARY KEY (article, starts_at)
) WITH (fillfactor = 50);  -- a daily export can update every row, which then stays in its page

CREATE OR REPLACE VIEW ntl.articles AS
SELECT article.name AS article_id, revision.category, revision.subcategory, revision.title, revision.text,
       ntl_data.to_time(coalesce(revision.published_at, (
           SELECT ntl_data.int8_at(substring(ats FROM (article.key & 16383) * 8 + 1 FOR 8), 0)
           FROM ntl_data.first_reads WHERE bucket = article.key >> 14
       ))) AS published_at,
       ntl_data.to_time(least(revision.withdrawn_at, span.withdrawn_at)) AS withdrawn_at,
       ntl_data.to_time(coalesce(span.last_updated_at, revision.updated_at)) AS updated_at
FROM ntl_data.article_names AS article
JOIN ntl_data.revisions AS revision ON revision.article = article.key AND revision.in_force
LEFT JOIN ntl_data.revision_spans AS span ON span.article = revision.article AND span.starts_at = revision.updated_at
WHERE NOT EXISTS (
    SELECT FROM ntl_data.revisions AS later
    WHERE later.article = revision.article AND later.in_force AND later.updated_at > revision.updated_at
);

ALTER TABLE ntl_data.deliveries
    ADD reading text NOT NULL DEFAULT '',  -- as in ntl_data.files; empty if unknown
    ADD ends_with_newline boolean NOT NULL DEFAULT false;

UPDATE ntl_data.deliveries AS delivery SET reading = file.reading
FROM ntl_data.files AS file
WHERE (file.source, file.path, file.digest, file.state) = (delivery.source, delivery.path, delivery.digest, 'loaded');

-- The digests of unloaded contents, which are skipped under any path.
CREATE TABLE ntl_data.unloaded_contents (source text NOT NULL, digest text NOT NULL, PRIMARY KEY (source, digest));

INSERT INTO ntl_data.unloaded_contents
SELECT DISTINCT source, digest FROM ntl_data.files WHERE state = 'unloaded' AND digest <> '';
