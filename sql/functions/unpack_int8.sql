-- An element, counted from 0, of a packed array of big-endian 8-byte integers.
CREATE OR REPLACE FUNCTION ntl_data.unpack_int8(packed bytea, element_index integer) RETURNS bigint
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN ntl_data.unpack_int4(packed, element_index * 2)::bigint << 32
    | (ntl_data.unpack_int4(packed, element_index * 2 + 1) & 4294967295);
