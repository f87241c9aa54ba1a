import numpy as np
import pytest

from asrkit import Recognizer
from asrkit.errors import UserError

GRAMMAR = "#JSGF V1.0; public <s> = ab {first} (cab {x} | bac {y});"


def outcome(transcript):
    return transcript.text, transcript.tags, transcript.rejected


@pytest.mark.parametrize("model", ["offline_model", "streaming_model"])
def test_a_recording_is_a_sentence_or_a_rejection(request, model, speak, tmp_path):
    (tmp_path / "g.jsgf").write_text(GRAMMAR)
    recognizer = Recognizer.load(request.getfixturevalue(model), grammar=tmp_path / "g.jsgf")
    recordings = [speak("ab", 0.2, "bac", 0.2)[0], speak("cb", 0.2, "a", 0.2)[0], np.zeros(8000)]
    expected = [("ab bac", ("first", "y"), False), ("", (), True), ("", (), True)]
    assert [outcome(recognizer.transcribe(each)) for each in recordings] == expected
    assert list(map(outcome, recognizer.transcribe_all(recordings))) == expected


def test_each_stream_has_its_own_grammar_and_can_change_it(streaming_model, speak):
    recognizer, audio = Recognizer.load(streaming_model, greedy=True), speak("ab", 0.2, "cab", 1.5)[0]
    first, second = recognizer.stream(grammar=GRAMMAR), recognizer.stream(grammar=["cb"])
    assert outcome(first.accept(audio)) == ("ab cab", ("first", "x"), False)
    assert outcome(second.accept(audio)) == ("", (), True)
    first.set_grammar(["cb"])
    second.set_grammar(None)
    assert outcome(first.accept(audio)) == ("", (), True)
    assert outcome(second.accept(audio)) == ("ab cab", (), False)
    assert outcome(first.finish()) == ("", (), False)
    assert recognizer.stream(grammar=GRAMMAR).finish().rejected


def test_a_faulty_grammar_leaves_the_stream_as_it_was(streaming_model, speak):
    stream = Recognizer.load(streaming_model).stream(grammar=["ab {kept}"])
    with pytest.raises(UserError, match="no such grammar file"):
        stream.set_grammar("turn on the light")
    assert stream.accept(speak("ab", 1.5)[0]).tags == ("kept",)


@pytest.mark.parametrize("options", [{"greedy": True}, {"hotwords": ["ab"]}, {"tolerance": 0}])
def test_options_that_do_not_go_with_a_grammar(offline_model, options):
    with pytest.raises(UserError):
        Recognizer.load(offline_model, grammar=["ab"], **options)


@pytest.mark.parametrize(
    ("words", "noise", "pause", "expected"),
    [
        (("ab", 0.7, "cab"), 0, 0.3, "ab cab"),
        (("ab", 0.7, "cab"), 0.05, 0.3, "ab cab"),
        (("cb", 0.4, "cb"), 0, 0.6, "cb cb"),
    ],
)
def test_a_whole_sentence_is_final_sooner(streaming_model, speak, words, noise, pause, expected):
    stream = Recognizer.load(streaming_model).stream(grammar="#JSGF; public <s> = ab cab | cb+;")
    audio = speak(*words, pause + 0.1)[0]
    audio += noise * np.sin(2 * np.pi * 6000 / 16000 * np.arange(len(audio)))  # the model ignores this pitch
    assert not stream.accept(audio[:-3200])
    assert stream.accept(audio[-3200:]).text == expected


@pytest.mark.parametrize("chunks", [1, 7, 300])
def test_sentences_do_not_depend_on_the_chunks(streaming_model, speak, chunks):
    stream = Recognizer.load(streaming_model).stream(grammar=["ab {1}", "cab {2}", "cab cb {3}"])
    audio = speak("ab", 0.4, "cab", 0.4, "cb", 0.4, "ab", 0.1, "bac", 1.5, "cab", 0.7, "ab", 0.1)[0]
    results = [*map(stream.accept, np.array_split(audio, chunks)), stream.finish()]
    assert [tag for each in results for tag in each.tags] == ["1", "3", "2", "1"]
