import itertools
import re
from collections import defaultdict

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from asrkit.config import TokenizerConfig
from asrkit.decoding.automaton import Automaton
from asrkit.decoding.constrained import GrammarDecoder
from asrkit.decoding.grammar import Grammar
from asrkit.errors import UserError
from asrkit.ngram.backoff import score_words
from asrkit.ngram.model import END
from asrkit.tokenizer import PhoneTokenizer, train_tokenizer

LIGHTS = r"""#JSGF V1.0 UTF-8 en;
/** Lights; and a "door". */
grammar home.lights;
public <switch> = [please] turn (on {state=on} | off {state=off}) the <lights.room>+ light;  // a | b
public <door> = /2.5/ "Open the door" {open \{now\}} | /0/ close the door | <VOID> never;
<room> = kitchen {kitchen} | (hall | <NULL> corridor) {hall};
"""


def automaton(text):
    return Automaton(Grammar(text, "g"), lambda typed: typed.lower().split())


def allows(lm, words):
    known = set(words) <= set(lm.words)
    return known and sum(score_words(lm, [*map(lm.words.index, words), END])) == 0


def letters(*texts, name="char"):
    return train_tokenizer(TokenizerConfig(name, 40), texts, "basic")


def heard(tokenizer, ids, peak=8.0):
    logits = peak * np.eye(len(tokenizer.tokens))[[each for token in ids for each in (token, 0)]]
    return (logits - np.logaddexp.reduce(logits, axis=1, keepdims=True)).astype(np.float32)


def decode(grammar, tokenizer, log_probs, nbest=1, spaced=True, tolerance=1.0):
    stream = GrammarDecoder(Grammar.read(grammar), tokenizer, "basic", spaced, 2000, tolerance).stream(nbest)
    for chunk in np.array_split(log_probs, 3):
        stream.accept(chunk)
        stream.partial()
    return stream.nbest()


def both(jsgf, pattern):
    return lambda parts: (jsgf.format(*(p[0] for p in parts)), pattern.format(*(p[1] for p in parts)))


EXPRESSIONS = st.recursive(
    st.sampled_from([("a", "a"), ("b", "b"), ('"c a"', "ca"), ("<NULL>", ""), ("<VOID>", "(?!)")]),
    lambda inner: st.one_of(
        st.tuples(inner, inner).map(both("{} {}", "{}{}")),
        st.tuples(inner, inner).map(both("({} | {} {{t}})", "(?:{}|{})")),
        st.tuples(inner).map(both("[{}]", "(?:{})?")),
        st.tuples(inner).map(both("({})*", "(?:{})*")),
        st.tuples(inner).map(both("({})+", "(?:{})+")),
    ),
    max_leaves=6,
)


@settings(derandomize=True, max_examples=60, deadline=None)
@given(EXPRESSIONS, EXPRESSIONS)
def test_a_grammar_allows_what_its_regular_expression_matches(top, rule):
    compiled = automaton(f"public <top> = c | <rule> {top[0]} <rule>; <rule> = {rule[0]};")
    lm, pattern = compiled.language_model(True), re.compile(f"c|{rule[1]}{top[1]}{rule[1]}")
    for words in (each for length in range(5) for each in itertools.product("abc", repeat=length)):
        assert allows(lm, words) == bool(pattern.fullmatch("".join(words)))


def test_tags_weights_comments_and_recursion():
    lights = automaton(LIGHTS)
    said = "please turn off the corridor kitchen light"
    assert lights.follow(said.split()) == (("state=off", "hall", "kitchen"), False)
    assert lights.follow(["open", "the", "door"]) == (("open {now}",), False)
    assert not any(
        allows(lights.language_model(True), text.split()) for text in ("close the door", "kitchen")
    )
    digits = automaton("public <n> = (one {1} | two {2} | one {never}) [<n>];")
    assert digits.follow(["two", "one", "one", "two"]) == (("2", "1", "1", "2"), True)


@pytest.mark.parametrize("kind", ["char", "bpe", "phones"])
@pytest.mark.parametrize("seed", range(2))
def test_the_search_equals_exhaustive_enumeration(kind, seed):
    tokenizer = PhoneTokenizer({"a": ["A", "B A"], "b": ["B"], "ab": ["B"]}, ["<blank>", "▁", "A", "B"])
    if kind != "phones":
        tokenizer = train_tokenizer(TokenizerConfig(kind, 5), ["a b ab", "a a b"], "basic")
    log_probs = np.log(np.random.default_rng(seed).dirichlet(np.ones(len(tokenizer.tokens)), 6))
    sums = defaultdict(float)
    for path in itertools.product(range(len(tokenizer.tokens)), repeat=6):
        sums[tuple(t for t, _ in itertools.groupby(path) if t)] += np.exp(log_probs[range(6), path].sum())
    expected = {}
    for text in ("a", "a b", "a b b", "a b b b", "ab a", "b a"):
        if best := max(sums[sum(each, ())] for each in itertools.product(*tokenizer.spellings(text.split()))):
            expected[text] = np.log(best)
    decoder = GrammarDecoder(Grammar("public <s> = a b* | (ab | b) a;"), tokenizer, "basic", True, 2000, 1)
    stream = decoder.stream(20)
    stream.accept(log_probs)
    found = {each.text: each.score for each in stream._search.endings()}
    assert {text: found.pop(text) for text in expected} == pytest.approx(expected, abs=1e-3)
    assert all(re.fullmatch("a( b)+", text) for text in found)


@pytest.mark.parametrize("name", ["char", "bpe"])
def test_sentences_are_accepted_and_all_else_is_rejected(name):
    tokenizer = letters("please turn on off the kitchen hall corridor light open close door never", name=name)

    def result(text, **options):
        return decode(LIGHTS, tokenizer, heard(tokenizer, tokenizer.encode(text)), **options)[0]

    best = result("turn on the hall light")
    assert (best.text, best.tags, best.rejected) == ("turn on the hall light", ("state=on", "hall"), False)
    for other in ("close the door", "turn on the hall", "open the door please", "the light", ""):
        assert result(other).rejected and not result(other).words
    assert result("open the door please", tolerance=40).text == "open the door"


def test_no_tolerance_makes_a_sentence_of_silence():
    tokenizer = letters("no")
    assert decode("#JSGF; public <a> = [no];", tokenizer, heard(tokenizer, [0] * 9), tolerance=99)[0].rejected


def test_a_language_without_spaces():
    tokenizer, grammar = letters("打开关闭灯门"), "#JSGF; public <a> = (打开 {on} | 关闭 {off}) (灯 | 门);"
    [best] = decode(grammar, tokenizer, heard(tokenizer, tokenizer.encode("关闭门")), spaced=False)
    assert (best.text, best.tags) == ("关闭门", ("off",))


def test_a_phrase_list_as_people_save_it(tmp_path):
    path, tokenizer = tmp_path / "phrases.txt", letters("it's on off")
    path.write_bytes('\ufeff# (on|off)\r\n\r\n"It’s ON!",\r\n[unk]\r\n  off\t{ a } {b}  '.encode())
    for text, tags in ("it's on", ()), ("off", ("a", "b")):
        [best] = decode(path, tokenizer, heard(tokenizer, tokenizer.encode(text)))
        assert (best.text, best.tags) == (text, tags)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "g: it allows no sentence"),
        ("public <a> = <NULL> | a <VOID>;", "g: it allows no sentence"),
        ("a\na (a|b)", "g:2: a phrase is plain words"),
        ("a\n\nb 5", "g:3: '5' has a character"),
        ("a" * 64, "g:1: .* over 63 letters"),
        ("<a> = a;", "g: no rule is public"),
        ("public <a> = a\npublic <b> = b;", "g:2: ; is missing"),
        ("public <a> = a;\n<b> = <c>;", "g:2: <c> is not defined"),
        ("public <a> = a;\n<a> = b;", "g:2: <a> is defined already"),
        ("public <a> = a | | b;", "g:1: words are missing"),
        ("public <a> = (a\n;", r"g:2: \) is missing"),
        ("public <a> = a {b;", "g:1: { has no partner"),
        ("#JSGF V1.0;\nimport <a.*>;", "g:2: imports"),
        ("#JSGF V1.0;\na b", "g:2: this begins no rule"),
        ("public <a> = b | <a> b;", "g:1: <a> may refer to itself only"),
        ("public <a> = " + "(" * 9999, "g:1: nested more than"),
        ("public <a> = a" + "*" * 9999 + ";", "g: .* nest more than"),
        (
            "public " + "".join(f"<{n}> = <{n + 1}>;" for n in range(999)) + "<999> = a;",
            "g: .* nest more than",
        ),
        (
            "public " + "".join(f"<{n}> = <{n + 1}> <{n + 1}>;" for n in range(50)) + "<50> = a;",
            "g: too large",
        ),
        ("public <a> = (a | b)* a" + " (a | b)" * 40 + ";", "g: too large"),
        ("a\n" * 250_001, "g: more than 500,000 characters"),
    ],
    ids=lambda value: value[:30],
)
def test_a_faulty_grammar_is_refused(text, message):
    with pytest.raises(UserError, match=message):
        GrammarDecoder(Grammar(text, "g"), letters("ab"), "basic", True, 10, 1)
