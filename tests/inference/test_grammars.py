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
