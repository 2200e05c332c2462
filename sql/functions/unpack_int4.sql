-- An element, counted from 0, of a packed array of big-endian 4-byte integers.
CREATE OR REPLACE FUNCTION ntl_data.unpack_int4(packed bytea, element_index integer) RETURNS integer
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN get_byte(packed, element_index * 4) << 24 | (get_byte(packed, element_index * 4 + 1) << 16)
    | (get_byte(packed, element_index * 4 + 2) << 8) | get_byte(packed, element_index * 4 + 3);
