-- MAX_TIMESTAMP in Python. MIN_TIMESTAMP is its negative.
CREATE OR REPLACE FUNCTION ntl_data.max_timestamp() RETURNS bigint LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN 1::bigint << 62;
