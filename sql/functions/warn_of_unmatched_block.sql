-- A trigger on ntl.blocks.
CREATE OR REPLACE FUNCTION ntl_data.warn_of_unmatched_block() RETURNS trigger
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
