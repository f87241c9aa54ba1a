import unicodedata

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from asrkit.errors import UserError
from asrkit.text.corpus import normalize_corpus
from asrkit.text.languages import CODES, Language
from asrkit.text.normalizer import normalize
from asrkit.text.numbers import can_spell

# Plain text() seldom puts an apostrophe, a mark or a joiner beside a letter.
TEXTS = st.text(
    st.characters() | st.sampled_from("aegIİΣ '’‘‚ʼ·:\"גم་˥-\u0301\u0307\u0338\u200c\u200d\u00ad=[]1")
)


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
def test_case_and_punctuation_go(raw, expected):
    assert normalize(raw) == normalize(raw, "basic") == expected


def test_basic_stays_as_stored_models_know_it():
    raw = "[noise] col·legi bog‘ haʼ می\u200cروم ג׳ IŞIK 42"
    assert normalize(raw, "basic") == normalize(raw, "basic:tr") == "noise col legi bog ha میروم ג işik 42"


@pytest.mark.parametrize(
    "word",
    [
        *("col·legi", "ka·", "bog‘", "oʻzbek", "haʼ", "ʻōlelo", "ma˥˩", "ka꞉", "ג׳ירפה", "וכו׳", "צה״ל"),
        *("می\u200cروم", "ශ්\u200dරී", "അവന്\u200d", "བོད་སྐད", "၏", "۽", "ᠬᠠᠷ\u180eᠠ"),
    ],
)
def test_spelling_survives(word):
    assert normalize(f"«{word}», {word}!") == f"{word} {word}"


@pytest.mark.parametrize(
    ("language", "raw", "expected"),
    [
        ("", "a · b 马克·吐温 ναι\u0387 όχι", "a b 马克 吐温 ναι όχι"),
        ("", "COĿLEGI col•legi", "col·legi col·legi"),
        ("", "Auf\u200clage 👩\u200d🔬 \u200cمی\u200c\u200cروم\u200c", "auflage می\u200cروم"),
        ("", "ג'ירפה צה\"ל וכו' \"כן\" 'לא'", "ג׳ירפה צה״ל וכו׳ כן לא"),
        ("", "пʼять п’ять Ինչո՞ւ كتـــاب", "п'ять п'ять ինչու كتاب"),
        ("", "‚Guten Tag‘ ‘bog‘ katta’ ‘tog‘’", "guten tag bog‘ katta tog‘"),
        ("tr", "IŞIK İzmir I\u0307ki Irmak", "ışık izmir iki ırmak"),
        ("az-AZ", "QIZ", "qız"),
        ("uz", "bog' bog‘ bog’ bogʻ o`zbek ma’no", "bogʻ bogʻ bogʻ bogʻ oʻzbek ma'no"),
        ("nl", "'s Avonds zei hij 'kom hier' en 'ja.'", "'s avonds zei hij kom hier en ja"),
        ("it", "‘Ciao’, un po’", "ciao un po'"),
        ("haw", "‘Ōlelo Hawai'i", "ʻōlelo hawaiʻi"),
        ("fi", "EU:n mukaan: ei", "eu:n mukaan ei"),
        ("", "[noise] a<UNK>b {breath} ++UM++ [door slams] [s] (Laughs) ((inaudible)) *coughs*", "a b"),
        ("", "好[笑]的（笑）(audience laughing) <no speech> <i>so</i>", "好 的 so"),
        ("", "he (the [noise] doctor) *said* a < b, c > d", "he the doctor said a b c d"),
        (
            "en",
            "42 cats, 21st, 3.05, 1,000,000",
            "forty two cats twenty first three point zero five one million",
        ),
        ("en", "In 1984, the 90's, 007 mp3", "in nineteen eighty four the nineties zero zero seven mp three"),
        ("en-US", "$1.50, £2 million, -5%", "one dollar fifty cents two million pounds minus five percent"),
        ("en", "1.2.3 or 1,2 or 3-4 [noise 2]", "one two three or one two or three four"),
        ("de", "2.000 und 3,5", "zweitausend und drei komma fünf"),
        ("fr", "10 000, le 1er, l'an 2", "dix mille le premier l'an deux"),
        ("fr_CH", "80", "huitante"),
        ("it", "3,05", "tre virgola zero cinque"),
        ("tr", "1966'da %2,5", "bin dokuz yüz altmış altıda iki virgül beş"),
        ("fa", "۱۲", "دوازده"),
        ("ja", "りんご３個", "りんご三個"),
        ("sw", "watu 42", "watu 42"),
    ],
)
def test_standard(language, raw, expected):
    assert normalize(raw, f"standard:{language}") == expected


@pytest.mark.parametrize("code", sorted(code for code in CODES if can_spell(Language(code))))
def test_every_number_becomes_words_of_its_own(code):
    numbers = ["0", "7", "07", "1984", "1985", "3.5", "3.05", "3.50", "123456789012", "9" * 5000]
    spelt = [normalize(number, f"standard:{code}") for number in numbers]
    assert len(set(spelt) - {""}) == len(numbers)
    assert not any(map(str.isdecimal, "".join(spelt)))


@settings(derandomize=True, deadline=None, max_examples=300)
@given(st.text("abIGO '`\".,;:-?!_/&09\t"))
def test_plain_text_is_as_under_basic_with_or_without_the_fast_path(raw):
    assert normalize(raw) == normalize(raw, "basic") == normalize(raw + "…")


def test_none_only_tidies_white_space():
    assert normalize(" <b>Hello,\u00a0\tWorld! ", "none") == "<b>Hello, World!"


def test_unknown_normalizer_names_the_choices():
    with pytest.raises(UserError, match="standard, basic, none"):
        normalize("a", "english")
    for language in "xx", "Turkish", "en-":
        with pytest.raises(UserError, match=f"unknown language '{language}'.*such as en"):
            normalize("a", f"standard:{language}")


@settings(derandomize=True, deadline=None, max_examples=500)
@given(TEXTS, st.sampled_from(["basic", "standard", "standard:en", "standard:tr", "standard:fi"]))
def test_idempotent_and_blind_to_the_unicode_form(raw, rules):
    once = normalize(raw, rules)
    assert normalize(once, rules) == once == normalize(unicodedata.normalize("NFD", raw), rules)
    assert once == " ".join(once.split()) == unicodedata.normalize("NFC", once)


@settings(derandomize=True, deadline=None)
@given(st.text(st.characters(categories=["Ll", "Lo", "Nd", "Mc"], exclude_characters="ŀ")))
def test_letters_digits_and_marks_survive(raw):
    assert normalize(raw) == unicodedata.normalize("NFC", raw)


@pytest.mark.parametrize(
    "text",
    [
        "Hml Alwld Alsyf *hb <lY Al$Ty",
        "k{t sIt m{p h{nd",
        "rAmaH vanaM gacchati vanam sItA",
        "ǂa |gam ||gam !gam gam",
        "прив+ет м+ир +это я",
    ],
    ids=["Buckwalter", "X-SAMPA", "Harvard-Kyoto", "clicks", "stress"],
)
def test_text_whose_capitals_or_symbols_are_letters_is_refused(text):
    with pytest.raises(UserError, match=r"merge different words.*data\.normalizer=none"):
        normalize_corpus([text], "standard")
    assert normalize_corpus([text], "none") == ([text], [])


@pytest.mark.parametrize(
    "text",
    [
        "I saw an iPhone at McDonald's on YouTube",
        "The THE the; US us! Us? “Polish” polish: AT&T",
        "<unk> <sil> {laugh} ++um++ yes",
        "你好!我是:小明 好?对 是!吗",
        "học_sinh Việt_Nam đi_học",
    ],
)
def test_ordinary_text_is_not_refused(text):
    assert normalize_corpus([text], "standard")[0] == [normalize(text)]


def test_notes_count_what_is_dropped_or_left():
    texts = ["[noise] a [noise] (laughs)", "b (John) 5 % ta'"]
    assert [note.split(";")[0] for note in normalize_corpus(texts, "standard")[1]] == [
        "3 noise tag(s) are left out ([noise], (laughs))",
        "1 remark(s) in parentheses count as spoken ((John))",
        "1 number(s) stay as digits (5)",
        "1 symbol(s) are dropped (%)",
        "1 word(s) lose an apostrophe at an end (ta')",
    ]
    assert normalize_corpus(["It's 5%."], "standard:en") == (["it's five percent"], [])
    assert "cannot be spelt out in sw" in normalize_corpus(["watu 5"], "standard:sw")[1][0]
