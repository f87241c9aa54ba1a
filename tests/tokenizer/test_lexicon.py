import pytest

from asrkit.errors import UserError
from asrkit.tokenizer.lexicon import read_lexicon


@pytest.fixture
def read(tmp_path):
    def read(text):
        (tmp_path / "lexicon.txt").write_bytes(text.encode())
        return read_lexicon(tmp_path / "lexicon.txt", "basic")

    return read


@pytest.mark.parametrize(
    "text",
    [
        "read R IY1 D\nread(2) R EH1 D # past\nred R EH1 D\nred(2) R EH2 D\n",
        ";;; a comment\nREAD  R IY1 D\nREAD(1)  R EH1 D\nRED  R EH1 D",
        "\ufeff## a comment\r\n\r\nRead\tR IY D\r\nRead\tR EH D\t\r\nRed\u00a0R EH D\r\n",
        "read 0.4 R EH1 D\nread 1.0 R IY1 D\nred 1 R EH1 D\n",
        "read\t0,4\tR EH D\nread\t1\tR IY D\nred\t1\tR EH D\n",
        "Word\tPronunciation\nread\tR IY D\nread\tR EH D\nred\tR EH D\n",
        "Word,Phones\nread,R IY D\nread,R EH D\nred,R EH D\n",
        "read;0,4;R EH D\nread;1;R IY D\nred;1;R EH D\n",
        '"read"\t"R IY D"\n"read"\t"R EH D"\n"red"\t"R EH D"\n',
        "read 1 R IY D\nread 1 R EH D\nred 1 R EH D\n",
        "read 1e-05 0.2 1.1 2 R EH D\nread 0.99 0.2 1.1 0.9 R IY D\nred R EH D\n",
        "read R IY D\nread R EH D #1\nred R EH D #2\n",
    ],
)
def test_every_form_gives_the_same_lexicon(read, text):
    assert read(text) == {"read": ["R IY D", "R EH D"], "red": ["R EH D"]}


def test_entries_that_lose_punctuation_come_after_the_real_word(read):
    lexicon = read("'em AH0 M\na. EY1\na AH0\nem EH1 M\n[noise] NSN\nnoise N OY1 Z\nx-ray EH1 K S R EY2\n")
    assert lexicon == {"a": ["AH", "EY"], "em": ["EH M", "AH M"], "noise": ["N OY Z", "NSN"]}


def test_digits_that_are_not_arpabet_stress_stay(read):
    assert read("猫 m ao1\n马 m a3\n妈 m a1\n") == {"猫": ["m ao1"], "马": ["m a3"], "妈": ["m a1"]}
    assert read("eux 2\nы 1\nsee s i\nshe S i\n") == {
        "eux": ["2"],
        "ы": ["1"],
        "see": ["s i"],
        "she": ["S i"],
    }


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("cat K AE T\n\ndog\n", "lexicon.txt:3: no phones after dog"),
        ("cat 1.0 K AE T\ndog 0.5\n", "lexicon.txt:2: no phones after dog"),
        ("cat|K AE T\ndog|D AO G\n", "lexicon.txt: most words fall apart"),
        (";;; nothing\n", "no pronunciations"),
        ("".join(f"w{n} p{n}x\n" for n in range(1001)), "put a space between phones"),
    ],
    ids=["no phones", "only a probability", "bars", "empty", "unsplit"],
)
def test_faults_are_named(read, text, message):
    with pytest.raises(UserError, match=message):
        read(text)


def test_an4_and_cmudict_have_the_published_phone_sets(shared):
    an4 = read_lexicon(shared / "corpora/an4/etc/an4.dic", "basic")
    cmudict = read_lexicon(shared / "corpora/cmudict/cmudict.dict", "basic")
    an4_phones, cmu_phones = (
        {p for all in x.values() for p in " ".join(all).split()} for x in (an4, cmudict)
    )
    assert an4_phones == set((shared / "corpora/an4/etc/an4.phone").read_text().split()) - {"SIL"}
    assert len(cmu_phones) == 39
    assert (cmudict["a"][0], cmudict["em"][0], cmudict["aalborg"][0]) == ("AH", "EH M", "AO L B AO R G")


@pytest.mark.parametrize(
    "title", ["Pronunciations\n", "A lexicon for 2024\nMade on Monday\n\n", "Mine\nWord\tPhones\n"]
)
def test_a_title_is_not_an_entry(read, title):
    entries = "<unk> SPN\n" + "".join(f"w{letter} W A\n" for letter in "abcdefghijklmnopqrstuvwxyz")
    assert read(title + entries) == read(entries)
    assert read(entries)["unk"] == ["SPN"]
