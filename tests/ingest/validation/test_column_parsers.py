"""Ids that a dataframe or a spreadsheet has turned into floats, and words for a missing value."""

import io
import json

import pyarrow as pa
import pyarrow.parquet
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ntl_tasks.ingest.readers import line_reader
from tests.support.log_files import READS_HEADER, get_accepted_rows, get_rejected_rows, validate_content

NULL_LITERALS = ["NULL", "null", "None", "nan", "NaN", "undefined"]


def encode_rows(rows, file_format):
    if file_format == "json":
        return "\n".join(map(json.dumps, rows))
    if file_format == "csv":
        return "\n".join(";".join(map(str, row)) for row in [rows[0], *(row.values() for row in rows)])
    content = io.BytesIO()
    pyarrow.parquet.write_table(pa.Table.from_pylist(rows), content)
    return content.getvalue()


def read_user_ids(user_ids, file_format="csv", **source):
    rows = [{"user_id": user_id, "article_id": "a", "read_at": "2024-03-01"} for user_id in user_ids]
    validated = validate_content(encode_rows(rows, file_format), **source)
    return [user_id for (user_id,) in get_accepted_rows(validated, "user_id")], [
        reason for _, reason in get_rejected_rows(validated)
    ]


def test_float_id_is_one_user_in_a_large_file_with_one_text_id():
    validated = validate_content(READS_HEADER + "\n7.0,a,2024-03-01" * 150_000 + "\nguest,a,2024-03-01")
    assert set(get_accepted_rows(validated, "user_id")) == {("7",), ("guest",)}


EXPECTED_IDS = {"7.0": "7", "70.00": "70", "7,0": "7", "0.0": "0", "-10.0": "-10"} | {
    text: text for text in ("7", "guest", "007.0", "7.10", "1,000", "v1.0", "1e3", "12e34567", "1234.1700000000", "NA")
}


@given(
    st.lists(st.sampled_from(sorted(EXPECTED_IDS)), min_size=1, max_size=8),
    st.sampled_from(["csv", "json", "parquet"]),
    st.sampled_from([1, 60, 10_000]),
)
def test_id_is_independent_of_other_rows_block_size_and_format(user_ids, file_format, block_size):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(line_reader, "_BLOCK_CHARACTERS", block_size)
        assert read_user_ids(user_ids, file_format) == ([EXPECTED_IDS[user_id] for user_id in user_ids], [])


@pytest.mark.parametrize(
    ("user_id", "file_format"),
    [
        *((text, "csv") for text in ("4.20117E+17", "4,20117E+17", "4E+17", "-4.2e+17", "4.20117E17", "1.23457e+06")),
        ("4.20117E+17", "json"),
        (4.20117e17, "json"),
        (4.20117e17, "parquet"),
    ],
)
def test_id_in_scientific_notation_is_rejected_with_the_cause(user_id, file_format):
    user_ids, reasons = read_user_ids([user_id], file_format)
    assert user_ids == []
    assert "user_id is in scientific notation, so it may have lost digits" in reasons[0]


@pytest.mark.parametrize("file_format", ["csv", "json", "parquet"])
def test_null_literal_is_a_missing_id_but_similar_text_is_an_id(file_format):
    real_ids = ["NA", "Nan", "nullable", "-"]
    assert read_user_ids(NULL_LITERALS + real_ids, file_format) == (real_ids, ["user_id is missing"] * 6)


@pytest.mark.parametrize("file_format", ["csv", "json", "parquet"])
def test_null_literal_is_missing_in_every_optional_column(file_format):
    optional = ["subcategory", "title", "text", "published_at", "withdrawn_at", "updated_at"]
    rows = [{"article_id": "a", "category": "x"} | dict.fromkeys(optional, literal) for literal in NULL_LITERALS]
    assert (
        get_accepted_rows(validate_content(encode_rows(rows, file_format), "articles"), *optional) == [(None,) * 6] * 6
    )


def test_null_literal_as_category_is_rejected_like_an_empty_one():
    validated = validate_content("article_id,category\na,NULL\nb,\nc,none", "articles")
    assert get_rejected_rows(validated) == [(2, "category is missing"), (3, "category is missing")]


def test_unquoted_nan_in_json_is_missing_and_leaves_strings_unchanged():
    row = {"article_id": "a", "category": "x", "subcategory": float("nan"), "title": 'Why "NaN" is None'}
    assert get_accepted_rows(validate_content(json.dumps(row), "articles"), "subcategory", "title") == [
        (None, 'Why "NaN" is None')
    ]


def test_null_values_setting_adds_to_the_defaults():
    result = read_user_ids(["(not set)", "0", "0.0", "NULL", "10"], null_values=["(not set)", 0])
    assert result == (["10"], ["user_id is missing"] * 4)
