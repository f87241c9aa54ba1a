import csv
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from asrkit.errors import UserError
from asrkit.tokenizer.lexicon import read_lexicon


@pytest.fixture
def read(tmp_path):
    def read(text, rules="standard"):
        (tmp_path / "lexicon.txt").write_bytes(text.encode())
        return read_lexicon(tmp_path / "lexicon.txt", rules)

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
        ";;; a, long; opening\n" * 120 + "READ  R IY1 D\nREAD(1)  R EH1 D\nRED  R EH1 D",
        "Word Phones\nread R IY D\nread\tR EH D\nred R EH D\n",
        'Mine\n\nNote;IPA;Word\nverb;R IY D;read\n;R EH D;read\n;;\n"a; b";R EH D;red\n',
        "word,prob,phones,,\nread,0.4,R,EH,D\nread,,R,IY,D\nred,1,R,EH,D\n",
        "read\tR\tIY\tD\nread\tR\tEH\tD\nred\tR\tEH\tD\n",
        "read\t0.9\t0.1\t1.0\t1.0\tR IY D\nread\t0.1\t0.1\t1.0\t1.0\tR EH D\nred\tR EH D\n",
        "read\t3\tR EH D\nread\t12\tR IY D\nred\t7\tR EH D\n",
        "read\t/R IY D/, /R EH D/\nred\t[R EH D]\n",
        "read R IY D, R EH D\nred R EH . D |\n<unk> SPN\n",
        "read|R IY D\nread (2)|R EH D\nred|R EH D\n",
        "read\tR IY D\nread\tR EH D\nred wine\tR EH D W AY N\nred\tR EH D\n",
    ],
)
def test_every_form_gives_the_same_lexicon(read, text):
    assert read(text) == {"read": ["R IY D", "R EH D"], "red": ["R EH D"]}


def test_entries_that_lose_punctuation_come_after_the_real_word(read):
    lexicon = read("'em AH0 M\na. EY1\na AH0\nem EH1 M\n[noise] NSN\nnoise N OY1 Z\nx-ray EH1 K S R EY2\n")
    assert lexicon == {"a": ["AH", "EY"], "em": ["EH M", "AH M"], "noise": ["N OY Z"]}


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
        ("k{t\tk { t\nm{p\tm { p\n", "lexicon.txt: most words.*data.normalizer=none"),
        ("k{t k { t\nsIt s I t\nsit s i t\nm{p m { p\n", "lexicon.txt: capitals.*data.normalizer=none"),
        ("cat\tK AE T\t\ndog\tD AO G\tnoun\n", "lexicon.txt:2: several columns.*header"),
        ("cat K AE T\nthe DH AH / DH IY\n", "lexicon.txt:2: '/' is no phone"),
        ("cat K AE T (noun)\n", "lexicon.txt:1: '.noun' is no phone"),
        ("cat\tK,AE,T\n", "lexicon.txt:1: the comma"),
        ("yes\tY EH S, not so sure\n", "lexicon.txt:1: the comma"),
        ("word,phones\ncat,K AE T\n,K AA T\n", "lexicon.txt:3: no word"),
        ("A lexicon for 2024\n" + "cat K AE T\n" * 3, "lexicon.txt:1: lexicon is unlike the other phones"),
        ("".join(f"w{n}x\twɝd{n}\n" for n in range(30)), "put a space between phones"),
        (";;; nothing\n", "no pronunciations"),
        ("".join(f"w{n} p{n}x\n" for n in range(1001)), "put a space between phones"),
    ],
    ids=lambda value: value[:25],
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


def test_the_log_counts_what_is_left_out(read, caplog):
    caplog.set_level("INFO")
    rows = [
        "Mine",
        "word,phones,note",
        "# new",
        "ice cream,AY S,",
        "x-ray,EH K S,",
        "<unk>,SPN,",
        "a,AH,x",
        "A,AH,",
    ]
    assert read("\n".join(rows)) == {"a": ["AH"]}
    assert sorted(re.findall(r"left out .*: 1, the first in line (\d)", caplog.text)) == list("134568")
    assert "column(s) note" in caplog.text and "1 phones: AH" in caplog.text


@settings(derandomize=True, deadline=None, max_examples=60)
@given(
    st.dictionaries(
        st.text("abéя{S", min_size=1, max_size=5),
        st.lists(st.sampled_from(["a", "tʃ", "{", "r\\", "@:", '"a', "ao3"]), min_size=1, max_size=4).map(
            " ".join
        ),
        min_size=1,
    ),
    st.sampled_from(",;\t"),
    st.booleans(),
)
def test_a_spreadsheets_lexicon_reads_back(tmp_path_factory, lexicon, separator, header):
    path = tmp_path_factory.getbasetemp() / "lexicon.csv"
    with path.open("w", encoding="utf-8-sig", newline="") as file:
        csv.writer(file, delimiter=separator).writerows([("Word", "Phones")] * header + list(lexicon.items()))
    assert read_lexicon(path, "none") == {word: [phones] for word, phones in lexicon.items()}
