-- The partition of 16,384 keys that holds `key`. The shift is BUCKET_BITS in Python.
CREATE OR REPLACE FUNCTION ntl_data.get_bucket(key integer) RETURNS integer LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN key >> 14;
