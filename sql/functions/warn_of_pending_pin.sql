-- A trigger on ntl.pins.
CREATE OR REPLACE FUNCTION ntl_data.warn_of_pending_pin() RETURNS trigger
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
