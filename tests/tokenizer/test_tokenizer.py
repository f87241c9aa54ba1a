import logging

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from asrkit.config import DecoderConfig, FeatureConfig, ModelConfig, TokenizerConfig
from asrkit.errors import UserError
from asrkit.store.model_folder import ModelFolder, ModelInfo, write_model
from asrkit.text.normalizer import normalize
from asrkit.tokenizer import train_tokenizer

PIECES = ["char", "bpe", "unigram"]
ENGLISH = ["the cat sat on the mat", "that hat is the cat's", "a man sat on that tin can"]
LEXICON = """\
cat K AE1 T
mat M AE1 T
man M AE1 N
tan T AE1 N
tin T IH1 N
kin K IH1 N
a AH0
a(2) EY1
"""


def pieces(kind, texts, vocab_size=256, normalizer="basic"):
    return train_tokenizer(TokenizerConfig(kind, vocab_size), texts, normalizer)


def phones(folder, texts=("a cat",), lexicon=LEXICON, normalizer="basic"):
    path = folder / "lexicon.txt"
    path.write_text(lexicon, encoding="utf-8")
    return train_tokenizer(TokenizerConfig("phones", lexicon=str(path)), texts, normalizer)


@pytest.fixture(params=[*PIECES, "phones"])
def tokenizer(request, tmp_path):
    return phones(tmp_path) if request.param == "phones" else pieces(request.param, ENGLISH, 24)


def test_text_is_its_words_first_spellings_and_only_their_first_tokens_mark_a_start(tokenizer):
    words = ["a", "cat", "can", "a", "mint"]
    spellings = tokenizer.spellings(words)
    assert tokenizer.encode(" ".join(words)) == [token for options in spellings for token in options[0]]
    for spelling in (spelling for options in spellings for spelling in options):
        assert 0 not in spelling
        starts = [tokenizer.tokens[token].startswith("▁") for token in spelling]
        assert starts == [True] + [False] * (len(spelling) - 1)
    assert tokenizer.tokens[0] == "<blank>"
    assert "<unk>" not in tokenizer.tokens


def test_what_cannot_be_spelt_is_dropped(tokenizer):
    assert tokenizer.spellings(["жук", "catж", "", "a▁cat"]) == [[], [], [], []]
    assert tokenizer.encode("a жук cat") == tokenizer.encode("a cat")
    assert tokenizer.encode("") == []


def test_a_moved_copy_behaves_the_same(tokenizer, tmp_path, monkeypatch):
    words = ["a", "cat", "mint", "жук"]
    expected = tokenizer.spellings(words)
    info = ModelInfo(FeatureConfig(), ModelConfig(), len(tokenizer.tokens), "basic", DecoderConfig())
    write_model(tmp_path / "model", info, tokenizer, None, b"")
    (tmp_path / "lexicon.txt").unlink(missing_ok=True)
    monkeypatch.setenv("ASRKIT_CACHE", str(tmp_path / "empty"))
    loaded = ModelFolder((tmp_path / "model").rename(tmp_path / "moved")).tokenizer
    assert (loaded.tokens, loaded.unit, loaded.words) == (tokenizer.tokens, tokenizer.unit, tokenizer.words)
    assert loaded.spellings(words) == expected


@pytest.mark.parametrize("kind", PIECES)
@pytest.mark.parametrize(
    "text",
    [
        "съешь ещё этих булок",
        "हिन्दी में क्षमा",
        "ışık istanbul'da",
        "mɛdɔ wo ɔ̃ 42",
        "今天天气很好我们去公园",
        "วันนี้อากาศดี",
        "ﬁn ２ x²",  # which SentencePiece would rewrite by default
        "<unk> <s> <blank> [noise]",
        pytest.param("很长的句子" * 20_000 + "完", id="unspaced and long"),
        pytest.param("a long one " * 1000 + "z", id="spaced and long"),
    ],
)
def test_training_text_survives(kind, text):
    tokenizer = pieces(kind, [text], normalizer="none")
    assert tokenizer.decode(tokenizer.encode(text)) == text


@settings(derandomize=True, deadline=None, max_examples=60)
@given(
    st.sampled_from(PIECES), st.lists(st.text().map(normalize), min_size=1).filter(any), st.integers(1, 60)
)
def test_any_training_text_survives_at_any_size(kind, texts, vocab_size):
    tokenizer = pieces(kind, texts, vocab_size)
    assert [tokenizer.decode(tokenizer.encode(text)) for text in texts] == texts


def test_an_unseen_character_does_not_cost_an_unspaced_sentence():
    tokenizer = pieces("char", ["今天天气很好"])
    assert tokenizer.decode(tokenizer.encode("明天很好")) == "天很好"


def test_characters_are_not_limited_by_the_vocabulary_size(caplog):
    text = "".join(map(chr, range(0x4E00, 0x4E00 + 3000)))
    assert len(pieces("char", [text]).tokens) == 3002
    assert not caplog.text
    assert len(pieces("bpe", [text]).tokens) == 3002
    assert "vocab_size=256 leaves no room" in caplog.text


@pytest.mark.parametrize("kind", ["bpe", "unigram"])
def test_a_large_vocabulary_shrinks_and_says_so(kind, caplog):
    size = len(pieces(kind, ENGLISH, 5000).tokens)
    assert f"vocab_size=5000; using {size} units" in caplog.text


@pytest.mark.parametrize("kind", PIECES)
def test_training_is_repeatable_and_quiet(kind, tmp_path, capfd):
    assert pieces(kind, ENGLISH, 18).definition == pieces(kind, ENGLISH, 18).definition
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize(
    ("config", "texts", "message"),
    [
        (TokenizerConfig(), ["", " "], "no words"),
        (TokenizerConfig("word"), ENGLISH, "char, bpe, unigram, phones"),
        (TokenizerConfig("phones"), ENGLISH, "tokenizer.lexicon=FILE"),
    ],
)
def test_impossible_requests(config, texts, message):
    with pytest.raises(UserError, match=message):
        train_tokenizer(config, texts, "basic")


def test_phones_decode_without_boundaries(tmp_path):
    tokenizer = phones(tmp_path)
    assert tokenizer.unit == "phone"
    assert tokenizer.decode([0, *tokenizer.encode("a cat"), 0]) == "AH K AE T"
    assert [tokenizer.decode(spelling) for spelling in tokenizer.spellings(["a"])[0]] == ["AH", "EY"]


def test_pronunciations_are_learnt_only_for_a_missing_word(tmp_path, monkeypatch, caplog):
    caplog.set_level(logging.INFO)
    monkeypatch.setenv("ASRKIT_CACHE", str(tmp_path / "cache"))
    phones(tmp_path, ["a cat"])
    assert not (tmp_path / "cache").exists()
    tokenizer = phones(tmp_path, ["a can"])
    assert tokenizer.decode(tokenizer.encode("can")) == "K AE N"
    assert "can" not in tokenizer.words
    assert "Guessed the pronunciation of 1 of 2" in caplog.text


@pytest.mark.parametrize(("lexicon", "text"), [(LEXICON, "A CAT"), (LEXICON.upper(), "a Cat")])
def test_case_is_bridged_without_a_normalizer(lexicon, text, tmp_path):
    tokenizer = phones(tmp_path, [text], lexicon, "none")
    assert tokenizer.decode(tokenizer.encode(text)) == "AH K AE T"


def test_a_few_unpronounceable_words_are_listed_and_many_are_an_error(tmp_path, caplog):
    phones(tmp_path, ["a cat"] * 10 + ["42"])
    assert "1 training words (42)" in caplog.text
    with pytest.raises(UserError, match=r"lexicon.txt lacks the letters .*жук"):
        phones(tmp_path, ["жук a cat"])


def test_a_phone_cannot_pose_as_a_word_start(tmp_path):
    with pytest.raises(UserError, match="▁K has a reserved name"):
        phones(tmp_path, lexicon="cat ▁K AE T")
