-- Records who has read a pinned article in the history window, unless it is a candidate, which read_clusters covers.
CREATE OR REPLACE FUNCTION ntl_data.record_pin_readers(of_article text) RETURNS void
LANGUAGE sql AS $$
    INSERT INTO ntl_data.pin_readers (user_id, article_id)
    SELECT external_id, of_article
    FROM ntl_data.user_ids
    WHERE key IN (
        SELECT ntl_data.unpack_int4(segment.key_pairs, record_index * 2)
        FROM (
            -- The byte search skips the segments that hold no read of the article.
            SELECT segment.key_pairs || '' AS key_pairs, segment.record_count, int4send(article.key) AS packed_key
            FROM ntl_data.article_ids AS article, ntl_data.releases AS live, ntl_data.event_segments AS segment
            WHERE article.external_id = of_article AND live.is_live AND segment.event_type = 'reads'
              AND NOT EXISTS (SELECT FROM ntl_data.candidates WHERE release_id = live.release_id AND article_id = of_article)
              AND segment.day >= extract(epoch FROM live.as_of) / 86400 - (live.settings #>> '{history,window_days}')::integer - 1
              AND position(int4send(article.key) IN segment.key_pairs) > 0
            OFFSET 0
        ) AS segment, generate_series(0, segment.record_count - 1) AS record_index
        WHERE substring(segment.key_pairs, record_index * 8 + 5, 4) = segment.packed_key
    )
$$;
