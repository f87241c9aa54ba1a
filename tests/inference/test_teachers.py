"""Tiny random models, saved as Hugging Face saves them."""

import json
import shutil
from itertools import pairwise

import numpy as np
import pytest
import soundfile
import torch
import transformers
from safetensors.torch import load_file, save_file
from tokenizers.pre_tokenizers import ByteLevel

from asrkit.errors import UserError
from asrkit.inference.alignment import align
from asrkit.inference.teachers import load_teacher
from asrkit.inference.teachers.pieces import cut_pieces

RATE = 16000


@pytest.fixture(scope="module")
def ctc(tmp_path_factory):
    folder = tmp_path_factory.mktemp("ctc")
    vocabulary = ["A", "B", "|", "C", "<unk>", "<pad>"]  # the blank need not come first
    (folder / "vocab.json").write_text(json.dumps({token: n for n, token in enumerate(vocabulary)}))
    transformers.Wav2Vec2CTCTokenizer(folder / "vocab.json").save_pretrained(folder)
    transformers.Wav2Vec2FeatureExtractor().save_pretrained(folder)
    sizes = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 1, "intermediate_size": 8}
    config = transformers.Wav2Vec2Config(vocab_size=6, pad_token_id=5, conv_dim=[4] * 7, **sizes)
    torch.manual_seed(0)
    model = transformers.Wav2Vec2ForCTC(config)
    model.lm_head.weight.data *= 100
    model.lm_head.bias.data[4] = -100
    model.save_pretrained(folder)
    return folder


@pytest.fixture(scope="module")
def whisper(tmp_path_factory):
    folder = tmp_path_factory.mktemp("whisper")
    special = ["endoftext", "startoftranscript", "en", "translate", "transcribe", "nospeech", "notimestamps"]
    special = [f"<|{name}|>" for name in special]
    ids = {token: n for n, token in enumerate([*sorted(ByteLevel.alphabet()), *special])}
    tokenizer = transformers.WhisperTokenizer(vocab=ids, merges=[])
    tokenizer.add_special_tokens({"additional_special_tokens": special})
    tokenizer.save_pretrained(folder)
    transformers.WhisperFeatureExtractor().save_pretrained(folder)
    marks = {"pad_token_id": 256, "bos_token_id": 256, "eos_token_id": 256, "decoder_start_token_id": 257}
    sizes = {"layers": 1, "attention_heads": 1, "ffn_dim": 8}
    sizes = {f"{part}_{name}": size for part in ("encoder", "decoder") for name, size in sizes.items()}
    torch.manual_seed(0)
    model = transformers.WhisperForConditionalGeneration(
        transformers.WhisperConfig(
            vocab_size=len(ids), d_model=8, begin_suppress_tokens=None, **marks, **sizes
        )
    )
    model.generation_config = transformers.GenerationConfig(
        is_multilingual=True,
        lang_to_id={"<|en|>": 258},
        task_to_id={"translate": 259, "transcribe": 260},
        no_timestamps_token_id=262,
        **marks,
    )
    model.save_pretrained(folder)
    return folder


def scripted(folder, text, sureness=20.0, no_speech=False):
    """Whisper with its logits bent, so that it writes `text` for every piece."""
    teacher = load_teacher(str(folder), "en")
    script, waiting = [*teacher._tokenizer.encode(text, add_special_tokens=False), 256], []

    def bend(module, arguments, named, output):
        given = named["decoder_input_ids"][0].tolist()
        if given == [257]:
            output.logits[..., 261] += 20 * no_speech
            return
        if len(given) > 1:
            waiting[:] = script
        output.logits[..., waiting.pop(0)] += sureness

    teacher._model.register_forward_hook(bend, with_kwargs=True)
    return teacher


def test_pieces_are_the_whole_recording_and_are_cut_in_pauses(speak):
    samples, spans = speak(*["abcabc", 0.4] * 70)
    samples += np.random.default_rng(0).normal(0, 0.001, len(samples)).astype(np.float32)
    starts, pieces = zip(*cut_pieces(np.array_split(samples, 7), RATE), strict=True)
    assert np.array_equal(np.concatenate(pieces), samples) and max(map(len, pieces)) <= 20 * RATE
    np.testing.assert_allclose(np.diff(starts) * RATE, [len(piece) for piece in pieces[:-1]])
    assert not any(start < cut < end for cut in starts for start, end in spans)


def test_a_ctc_teacher_writes_what_transformers_does(run, ctc, speak, tmp_path):
    soundfile.write(tmp_path / "a.wav", samples := speak("cab", 0.1, "abca", "bc")[0], RATE, "FLOAT")
    processor = transformers.Wav2Vec2Processor.from_pretrained(ctc)
    inputs = processor(audio=samples, sampling_rate=RATE, return_tensors="pt")
    path = transformers.Wav2Vec2ForCTC.from_pretrained(ctc)(**inputs).logits[0].argmax(1)
    expected = processor.decode(path).split()
    assert len(expected) > 1 and run("transcribe", f"hf:{ctc}", tmp_path / "a.wav")[1].split() == expected

    text = " ".join(expected).lower()
    out = run("align", f"hf:{ctc}", tmp_path / "a.wav", "--text", text, "--format", "manifest")[1]
    assert json.loads(out)["text"] == text


def test_a_ctc_teacher_keeps_time_across_silence(ctc, speak):
    teacher, samples = load_teacher(str(ctc)), speak(39.7, "cab", "abca", "bc")[0]
    heard = teacher.transcribe([samples])
    assert heard.words[0].start >= 8 and not teacher.transcribe([samples[:RATE], samples[-100:]])
    aligned = align(teacher, [samples], heard.text)
    assert aligned.words[-1].end == pytest.approx(heard.words[-1].end, abs=0.05)


def test_whispers_words_lie_in_order_where_there_is_sound(whisper, speak):
    samples, spans = speak(30, *["cab"] * 8, 30)
    (utterance,) = scripted(whisper, " Où est-il, 猫?").transcribe([samples]).utterances
    assert utterance.text == "Où est-il, 猫?" and utterance.score > 0.99
    assert (utterance.start, utterance.end) == pytest.approx((spans[0][0], spans[-1][1]), abs=0.4)
    times = [utterance.start, *(t for word in utterance.words for t in (word.start, word.end)), utterance.end]
    assert times == sorted(times) and all(start < end for start, end in pairwise(times[1:-1:2]))


@pytest.mark.parametrize(
    ("text", "options"),
    [
        (" la" * 25, {}),
        (" one two three four five six seven eight nine ten" * 4, {}),
        (" Thank you very much.", {"no_speech": True, "sureness": 5}),
        (" O", {"sureness": 5}),
        (" ...", {}),
    ],
    ids=["loop", "endless", "no speech", "sparse", "no letters"],
)
def test_whispers_inventions_are_dropped(whisper, speak, text, options):
    samples = speak(*["cab"] * 12)[0]
    assert scripted(whisper, " Thank you very much.", sureness=5).transcribe([samples])
    assert not scripted(whisper, text, **options).transcribe([samples])


def test_whisper_never_hears_silence_or_hiss(whisper):
    hiss = np.random.default_rng(0).normal(0, 0.01, 25 * RATE).astype(np.float32)
    assert not scripted(whisper, " Thank you.").transcribe([0 * hiss]).words
    assert not scripted(whisper, " Thank you.").transcribe([hiss]).words


def test_what_whisper_cannot_do_is_refused(run, whisper, tmp_path):
    model, audio = f"hf:{whisper}", tmp_path / "a.wav"
    assert "name a CTC model" in run("align", model, audio, "--text", "a")[0]
    assert "choose from en" in run("transcribe", model, audio, "--language", "fr")[0]
    assert run("transcribe", model, audio, "--beam", 4)[0] == 2


def test_no_pickle_is_read_and_no_code_is_run(ctc, tmp_path):
    folder = shutil.copytree(ctc, tmp_path / "model")
    weights, config = load_file(ctc / "model.safetensors"), json.loads((ctc / "config.json").read_text())
    (folder / "own.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    config |= {"model_type": "own", "auto_map": {"AutoConfig": "own.Config", "AutoModelForCTC": "own.Model"}}
    (folder / "config.json").write_text(json.dumps(config))
    with pytest.raises(UserError, match="no code of its own"):
        load_teacher(str(folder))
    assert not (tmp_path / "ran").exists()

    shutil.copy(ctc / "config.json", folder)
    (folder / "model.safetensors").unlink()
    torch.save(weights, folder / "pytorch_model.bin")
    with pytest.raises(UserError, match=r"no model\.safetensors"):
        load_teacher(str(folder))


def test_a_model_without_its_output_layer_is_refused(ctc, tmp_path):
    folder, weights = shutil.copytree(ctc, tmp_path / "model"), load_file(ctc / "model.safetensors")
    save_file({k: v for k, v in weights.items() if "lm_head" not in k}, folder / "model.safetensors")
    with pytest.raises(UserError, match="lacks the weights lm_head"):
        load_teacher(str(folder))
    with pytest.raises(UserError, match="is no folder"):
        load_teacher(str(tmp_path / "mistyped"))
