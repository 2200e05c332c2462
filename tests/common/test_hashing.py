from ntl_tasks.common.arrays import to_string_array
from ntl_tasks.common.hashing import hash_strings


def test_string_hashes_equal_their_pinned_values():
    assert hash_strings(to_string_array(["", "7", "007", "é"])).tolist() == [
        0x9E3779B97F4A7C15,
        0x6E1351B2349F331C,
        0xF7D5C22F689874D2,
        0x54B0105D617BF5EA,
    ]
