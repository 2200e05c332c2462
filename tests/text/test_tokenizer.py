import pytest

from ntl_tasks.common.arrays import to_string_array
from ntl_tasks.text.tokenizer import tokenize_texts


@pytest.mark.parametrize(
    ("text", "tokens"),
    [
        ("Rates: UP, again!", ["rates", "up", "again"]),
        ("Cafe\u0301 STRASSE ＡＢＣ１", ["café", "straße", "abc1"]),
        ("新型iPhone発表", ["新", "型", "iphone", "発", "表"]),
        ("क्रिकेट टीम", ["क्रिकेट", "टीम"]),
        ("❤️ … \x00", []),
        (None, []),
    ],
)
def test_text_is_split_into_normalized_tokens(text, tokens):
    expected = tokenize_texts(to_string_array(tokens))
    assert expected.indptr.tolist() == list(range(len(tokens) + 1))
    assert tokenize_texts(to_string_array([text])).hashes.tolist() == expected.hashes.tolist()


def test_continuation_marks_only_adjacent_unspaced_characters_within_a_text():
    tokens = tokenize_texts(to_string_array(["東京、大阪 2-1", "府"]))
    assert tokens.is_continuation.tolist() == [False, True, False, True, False, False, False]
    assert tokens.has_digit.tolist() == [False, False, False, False, True, True, False]
