import doctest
import unicodedata

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from asrkit.errors import UserError
from asrkit.text import normalizer as text
from asrkit.text.normalizer import normalize

# Plain text() seldom puts an apostrophe, a mark or a joiner beside a letter.
TEXTS = st.text(st.characters() | st.sampled_from("aeIİΣ '’-\u0301\u0307\u0338\u200d\u00ad="))


@pytest.mark.parametrize(
    ("raw", "expected"),
    [
        ("Hello, World!", "hello world"),
        ("‘It’s the dogs’,’ he said", "it's the dogs he said"),
        ("Cafe\u0301\tau\u00a0lait\r\n", "café au lait"),
        ("well-known—or not…", "well known or not"),
        ("\ufeffsoft\u00adware \u200fok ❤\ufe0f", "software ok"),
        ("Привет, Ёж", "привет ёж"),
        ("नमस्ते दुनिया।", "नमस्ते दुनिया"),
        ("İstanbul'da ışık", "istanbul'da ışık"),
        ("Ɛ́ kɔ̀ 42", "ɛ́ kɔ̀ 42"),
        ("你好，世界。", "你好 世界"),
        ("สวัสดีครับ", "สวัสดีครับ"),
        ("?! ' --", ""),
    ],
)
def test_basic(raw, expected):
    assert normalize(raw) == expected


def test_none_only_tidies_white_space():
    assert normalize(" <b>Hello,\u00a0\tWorld! ", "none") == "<b>Hello, World!"


def test_unknown_normalizer_names_the_choices():
    with pytest.raises(UserError, match="basic or none"):
        normalize("a", "english")


@settings(derandomize=True, deadline=None, max_examples=500)
@given(TEXTS)
def test_idempotent_and_blind_to_the_unicode_form(raw):
    once = normalize(raw)
    assert normalize(once) == once == normalize(unicodedata.normalize("NFD", raw))
    assert once == " ".join(once.split()) == unicodedata.normalize("NFC", once)


@settings(derandomize=True, deadline=None)
@given(st.text(st.characters(categories=["Ll", "Lo", "Nd", "Mc"])))
def test_letters_digits_and_marks_survive(raw):
    assert normalize(raw) == unicodedata.normalize("NFC", raw)


def test_docstring_example():
    assert doctest.testmod(text) == (0, 1)
