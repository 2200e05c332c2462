"""Variants of CSV and TSV parse like a clean file, and a malformed row affects no other."""

import csv
import gzip
import io

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ntl_tasks.ingest.readers import line_reader
from ntl_tasks.ingest.source_schema import FileRejectedError
from tests.support.log_files import get_accepted_rows, get_rejected_rows, validate_content

HEADER = "article_id,category,title\n"
CLEAN = HEADER + "007,World,Café\n1e3,Sports,NA\n"
ROWS = [("007", "world", "Café"), ("1e3", "sports", "NA")]


def read_articles(content, **source):
    validated = validate_content(content, "articles", **source)
    return get_accepted_rows(validated, "article_id", "category", "title"), get_rejected_rows(validated)


FORMS = {
    "gzipped": gzip.compress(CLEAN.encode()),
    "two gzip members": gzip.compress(CLEAN[:30].encode()) + gzip.compress(CLEAN[30:].encode()),
    **{f"separated by {delimiter!r}": CLEAN.replace(",", delimiter) for delimiter in (";", "\t", "|", ", ")},
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "UTF-16": CLEAN.encode("utf-16"),
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN[:-1],
    "title": '\nMy "export,,\nof category, title\n\n' + CLEAN,
    "blank rows": CLEAN.replace("\n", "\n\n,,\n  \n"),
    "header's case and spacing": CLEAN.replace(HEADER, " Article ID ,CATEGORY,Title\n"),
    "header again": CLEAN.replace("1e3", HEADER + "1e3"),
    "header again, with its mark": CLEAN.replace("1e3", "\ufeff" + HEADER + "1e3"),
    "other columns": "title,,category,x,article_id\nCafé,1,World,2,007\nNA,1,Sports,2,1e3\n",
    "trailing separators": HEADER + "007,World,Café,\n1e3,Sports,NA,,\n",
    "all quoted": '"article_id","category","title"\n"007","World","Café"\n"1e3","Sports","NA"\n',
    "space before a quote": HEADER + '007, "World", "Café"\n1e3,Sports,NA\n',
}


@pytest.mark.parametrize("form", FORMS)
def test_csv_variant_parses_to_the_same_rows_as_the_clean_file(form):
    assert read_articles(FORMS[form]) == (ROWS, [])


def test_header_delimiter_and_encoding_settings_are_applied():
    content = '007::World::Café\n1e3::Sports::"a::b"\n'.encode("latin-1")
    actual = read_articles(content, header=["article_id", "category", "title"], delimiter="::", encoding="latin-1")
    assert actual == ([ROWS[0], ("1e3", "sports", "a::b")], [])


@pytest.mark.parametrize("content", ["", "\n \n", HEADER, HEADER[:-1], gzip.compress(b"")])
def test_file_without_rows_is_valid(content):
    assert read_articles(content) == ([], [])


def test_unescaped_quotes_in_tsv_are_literal_and_join_no_rows():
    titles = ['"Unclosed', "between", 'a 5"', '"Yes" he said', 'He said "no"']
    content = "article_id\tcategory\ttitle\n" + "".join(f"{n}\tx\t{title}\n" for n, title in enumerate(titles))
    assert read_articles(content) == ([(str(n), "x", title) for n, title in enumerate(titles)], [])


def test_large_tsv_with_many_unescaped_quotes_is_accepted(monkeypatch):
    monkeypatch.setattr(line_reader, "_BLOCK_CHARACTERS", 100_000)
    body = ('a\tx\t"Unclosed\n' + f"b\tx\t{'t' * 1000}\n" * 20) * 600
    validated = validate_content(HEADER.replace(",", "\t") + body, "articles", limits={"line_characters": 100_000})
    assert (validated.accepted_count, validated.rejected_count) == (21 * 600, 0)


def test_quoted_line_break_is_accepted_in_title_but_not_in_category():
    assert read_articles(HEADER + '1,x,"Flags\nred, white, blue"\n') == ([("1", "x", "Flags\nred, white, blue")], [])
    rows, rejections = read_articles(HEADER + '1,"x,t\n2,x,t\n3,x",t\n')
    assert ([row[0] for row in rows], [line for line, _ in rejections]) == (["2", "3"], [2])


def test_malformed_row_is_rejected_alone_with_its_line_number():
    rows = ['1,x,"two\nlines"', "", "2,x", '3,x,"never closed', "4,x,fine", "5,x,a,b", ",x,t", '6,x,"fine, too"']
    assert read_articles("A title\n" + HEADER + "\n".join(rows)) == (
        [("1", "x", "two\nlines"), ("4", "x", "fine"), ("6", "x", "fine, too")],
        [
            (6, "it has fewer fields than the header"),
            (7, "a quote is never closed"),
            (9, "it has more fields than the header"),
            (10, "article_id is missing"),
        ],
    )


def test_integral_float_id_equals_the_integer_id():
    assert [row[0] for row in read_articles(HEADER + "7.0,x,\n,x,\n80.0,x,\n")[0]] == ["7", "80"]
    assert [row[0] for row in read_articles(HEADER + "7.0,x,\n7,x,\n")[0]] == ["7", "7"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (CLEAN.encode("cp1252"), "not UTF-8. Set `encoding`"),
        ("id,category\n1,x\n", "no column article_id; its columns are 'id', 'category'.*`columns`"),
        ("article_id,category,category\n", "2 columns named category"),
        (b"PK\x03\x04....", "ZIP archive or a spreadsheet"),
    ],
)
def test_unreadable_or_ambiguous_file_is_rejected_with_the_cause(content, message):
    with pytest.raises(FileRejectedError, match=message):
        read_articles(content)


def test_missing_header_error_does_not_quote_the_first_row():
    with pytest.raises(FileRejectedError, match="`header` if the file has none") as error:
        validate_content("alice,a1,2024-03-01\n")
    assert "alice" not in str(error.value)


def test_invalid_bytes_reject_only_their_row_when_encoding_is_set():
    content = CLEAN.encode() + b"3,x,\xff\n"
    assert read_articles(content, encoding="utf-8") == (ROWS, [(4, "title is not readable text")])


@given(
    titles=st.lists(st.text(alphabet="ab ,;\"\n'é新\\", max_size=8).map(lambda text: f"<{text}>"), max_size=20),
    delimiter=st.sampled_from(",;\t"),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    block_size=st.sampled_from([1, 40, 10_000]),
)
def test_csv_writer_output_round_trips_at_any_block_size(titles, delimiter, quoting, block_size):
    rows = [(str(n), "x", title) for n, title in enumerate(titles)]
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter, quoting=quoting).writerows([HEADER.strip().split(","), *rows, ("", "x", "")])
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(line_reader, "_BLOCK_CHARACTERS", block_size)
        assert read_articles(text.getvalue()) == (rows, [(text.getvalue().count("\n"), "article_id is missing")])


@given(st.text(alphabet='a,"\n \t\0', max_size=40), st.sampled_from(",\t"))
def test_arbitrary_body_parses_and_rejections_have_valid_line_numbers(body, delimiter):
    _, rejections = read_articles(HEADER.replace(",", delimiter) + body)
    assert all(2 <= line <= body.count("\n") + 2 for line, _ in rejections)
    assert len({line for line, _ in rejections}) == len(rejections)


@settings(max_examples=300)
@given(
    st.lists(st.lists(st.sampled_from(["a", "", " ", '"b,"', '""', "category"]), max_size=4)), st.sampled_from(",\t")
)
def test_arrow_parser_and_lenient_parser_agree(rows, delimiter):
    content = "".join(delimiter.join(row) + "\n" for row in [HEADER.strip().split(","), *rows[:10]])
    expected = read_articles(content)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("ntl_tasks.ingest.readers.csv._parse_well_formed", lambda *_: None)
        assert read_articles(content) == expected


def test_quoted_line_break_in_field_over_default_csv_limit_is_accepted():
    title = "a\n" + "b" * 200_000
    assert read_articles(f'{HEADER}1,x,"{title}"\n') == ([("1", "x", title)], [])
