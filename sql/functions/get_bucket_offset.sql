-- The index of `key` within its bucket.
CREATE OR REPLACE FUNCTION ntl_data.get_bucket_offset(key integer) RETURNS integer LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN key & 16383;
