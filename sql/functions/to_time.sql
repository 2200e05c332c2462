-- Converts microseconds since 1970. The sentinels MIN_TIMESTAMP and MAX_TIMESTAMP give NULL.
CREATE OR REPLACE FUNCTION ntl_data.to_time(instant bigint) RETURNS timestamptz LANGUAGE sql STABLE PARALLEL SAFE
RETURN CASE WHEN abs(instant) < ntl_data.max_timestamp() THEN timestamptz 'epoch' + instant * interval '1 microsecond' END;
