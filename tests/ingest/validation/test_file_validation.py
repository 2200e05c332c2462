"""File validation: the error threshold and the limits."""

import gzip
import io

import pyarrow as pa
import pyarrow.parquet
import pytest

from ntl_tasks.ingest.source_schema import FileRejectedError
from tests.support.log_files import READS_HEADER, get_accepted_rows, get_rejected_rows, validate_content


def build_reads_csv(valid_count, invalid_count):
    return READS_HEADER + "\nu,a,2024-03-01" * valid_count + "\nu,a,never" * invalid_count


@pytest.mark.parametrize(("valid_count", "invalid_count"), [(0, 10), (99, 11), (900, 100)])
def test_file_within_error_threshold_is_accepted(valid_count, invalid_count):
    validated = validate_content(build_reads_csv(valid_count, invalid_count))
    assert (validated.accepted_count, validated.rejected_count) == (valid_count, invalid_count)


@pytest.mark.parametrize(("valid_count", "invalid_count"), [(0, 11), (98, 11), (899, 100)])
def test_file_over_error_threshold_is_rejected_with_the_most_common_error(valid_count, invalid_count):
    row_count, first_line = valid_count + invalid_count, valid_count + 2
    message = rf"{invalid_count} of its {row_count} rows.*read_at is not a time.*line {first_line}\)"
    with pytest.raises(FileRejectedError, match=message):
        validate_content(build_reads_csv(valid_count, invalid_count))


def test_error_threshold_of_filtered_stream_counts_selected_rows():
    stream = f"{READS_HEADER},event" + "\n,,,other" * 1000 + "\nu,a,2024-03-01,open" * 20
    assert validate_content(stream + "\ncut" * 20, where={"event": "open"}).accepted_count == 20
    with pytest.raises(FileRejectedError):
        validate_content(stream + "\nu,a,never,open" * 20, where={"event": "open"})


def test_only_unambiguous_numbers_are_accepted():
    ratings = ["3,5", "-1", "1e1", "", "NaN", "1,234", "inf", "4 stars"]
    validated = validate_content(
        f"{READS_HEADER},rating" + "".join(f'\nu,a,2024-03-01,"{rating}"' for rating in ratings)
    )
    assert get_accepted_rows(validated, "rating") == [(3.5,), (-1,), (10,), (None,), (None,)]
    assert [line for line, _ in get_rejected_rows(validated)] == [7, 8, 9]
    totals = validate_content("user_id,genre,count\nu,g,3.0\nu,g,-1\nu,g,1.5\nu,g,\nu,,2", "installs")
    assert get_accepted_rows(totals, "count") == [(3,)]
    assert [reason.split()[0] for _, reason in get_rejected_rows(totals)] == ["count", "count", "count", "genre"]


def test_field_over_length_limit_rejects_its_row():
    validated = validate_content(
        f"article_id,category,text\n{'é' * 256},x,\n{'a' * 257},x,\nb,x,{'t' * 1_000_001}", "articles"
    )
    assert validated.accepted_count == 1
    assert [reason.partition("(")[2] for _, reason in get_rejected_rows(validated)] == [
        "limits.name_characters)",
        "limits.field_characters)",
    ]


def build_repetitive_parquet():
    column = pa.DictionaryArray.from_arrays(pa.repeat(0, 100_000), ["x" * 500_000])
    content = io.BytesIO()
    pyarrow.parquet.write_table(pa.table({"article_id": column, "category": column}), content, store_schema=False)
    return content.getvalue()


ARTICLES = "article_id,category\n"
LIMIT_VIOLATIONS = {
    "line 2 is over 4,000,000 characters": (lambda: gzip.compress(f"{ARTICLES}{'x' * 20_000_000}".encode()), {}),
    "over 200 times its size": (lambda: gzip.compress(ARTICLES.encode()) + gzip.compress(b"\n" * 2**20) * 5000, {}),
    "over 1 GB": (build_repetitive_parquet, {"file_gigabytes": 1}),
    "over 10,000 distinct categories": (lambda: ARTICLES + "".join(f"a,c{n}\n" for n in range(10_001)), {}),
    "over 5 rows are bad": (lambda: ARTICLES + "a,x\n" * 100 + "a,\n" * 6, {"rejected_rows": 5}),
    "quotes that are never closed": (lambda: ARTICLES + 'a","b\n' * 100_000, {"line_characters": 100_000}),
}


@pytest.mark.parametrize("message", LIMIT_VIOLATIONS)
def test_file_over_a_limit_is_rejected(message):
    build_content, limits = LIMIT_VIOLATIONS[message]
    with pytest.raises(FileRejectedError, match=message):
        validate_content(build_content(), "articles", limits=limits)


def test_column_mapped_to_empty_string_is_not_read():
    validated = validate_content(f"{READS_HEADER},rating\nu,a,2024-03-01,PG", columns={"rating": ""})
    assert get_accepted_rows(validated, "rating") == [(None,)]
