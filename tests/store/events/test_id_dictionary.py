"""The id dictionary agrees with a dict, with and without its cache."""

import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ntl_tasks.store.events import id_dictionary
from ntl_tasks.store.events.id_dictionary import IdDictionary, fetch_external_ids, find_existing_keys
from ntl_tasks.store.events.records import NULL_KEY
from tests.support.log_files import ALL_SOURCES

CHUNKS = st.lists(st.lists(st.text("ab\x08é", min_size=1, max_size=3), max_size=8), min_size=1, max_size=3)


@pytest.fixture(scope="module")
def database(create_project, tmp_path_factory):
    return create_project(tmp_path_factory.mktemp("ids"), ALL_SOURCES).database


def assert_keys_match_dict(database, calls, *, is_encoded=False):
    """Each of `calls` is a list of chunks. New keys are expected in order of chunk, then of id."""
    cache, expected = {}, {}
    with database.transaction() as transaction:
        transaction.cursor.execute("DELETE FROM ntl_data.id_dictionary")
        for chunks in [*calls, *calls]:
            for external_id in (external_id for chunk in chunks for external_id in sorted(chunk)):
                expected.setdefault(external_id, len(expected))
            arrays = [pa.array(["sliced off", *chunk], pa.string())[1:] for chunk in chunks]
            column = pa.chunked_array([array.dictionary_encode() if is_encoded else array for array in arrays])
            keys = IdDictionary(transaction, cache, "app").get_or_create_keys(column)
            assert keys.tolist() == [expected[external_id] for chunk in chunks for external_id in chunk]
            assert sum(map(len, cache.values())) == len(expected)
        keys = find_existing_keys(transaction, "app", pa.array([*expected, "unknown", None], pa.string()))
        assert keys.tolist() == [*expected.values(), NULL_KEY, NULL_KEY]
        assert fetch_external_ids(transaction, "app", keys[:-2]).to_pylist() == list(expected)


@settings(max_examples=30, deadline=None)
@given(calls=st.lists(CHUNKS, max_size=4), is_encoded=st.booleans(), max_ids_per_row=st.sampled_from([0, 1, 32]))
def test_keys_match_dict_for_any_chunks(database, calls, is_encoded, max_ids_per_row):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(id_dictionary, "_MAX_CACHED_IDS_PER_ROW", max_ids_per_row)
        assert_keys_match_dict(database, calls, is_encoded=is_encoded)


def test_keys_are_stable_as_dictionary_grows(database, monkeypatch):
    monkeypatch.setattr(id_dictionary, "_IDS_PER_QUERY", 700)
    calls = [[[f"{index}{'-' * (index % 20)}" for index in range(size)]] for size in (10, 1000, 1100, 20_000)]
    assert_keys_match_dict(database, calls)


def test_small_batch_does_not_hash_large_cache(database, monkeypatch):
    def record_value_set_size(values, value_set):
        sizes.append(len(value_set))
        return index_in(values, value_set)

    index_in, sizes = id_dictionary.pc.index_in, []
    monkeypatch.setattr(id_dictionary.pc, "index_in", record_value_set_size)
    assert_keys_match_dict(database, [[list(map(str, range(1000)))], [["5", "new"]]])
    assert sizes == [0, 0, 1001, 0]
