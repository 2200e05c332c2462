-- A trigger on ntl.pins.
CREATE OR REPLACE FUNCTION ntl_data.handle_pin_change() RETURNS trigger
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM ntl_data.record_pin_readers(NEW.article_id);
    RETURN NULL;
END
$$;
