"""WER against speed for our beam search and flashlight-text's: same posteriors and LM, one thread each."""

import argparse
import math
import tempfile
import time
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

import numpy as np

from asrkit import Recognizer
from asrkit.audio.reading import read_audio
from asrkit.config import DecoderConfig
from asrkit.data.corpora import load_corpus
from asrkit.decoding.beam import beam_width, searched_scores
from asrkit.decoding.decoder import Decoder
from asrkit.decoding.greedy import best_path
from asrkit.ngram.arpa import write_arpa
from asrkit.ngram.model import MARKERS, NgramModel
from asrkit.scoring.edits import error_rates
from asrkit.text.normalizer import normalize
from asrkit.tokenizer import WORD_START, Tokenizer

OUR_BEAMS = 10, 20, 50, 100, 300, 1000
PEER_BEAMS = 50, 500

Search = Callable[[int, Sequence[np.ndarray]], list[str]]


def flashlight(tokenizer: Tokenizer, lm: NgramModel, config: DecoderConfig) -> Search:
    """Its lexicon decoder with unigram look-ahead, summing over alignments as ours does."""
    from flashlight.lib.text import decoder as peer
    from flashlight.lib.text.decoder.kenlm import KenLM
    from flashlight.lib.text.dictionary import Dictionary

    with tempfile.TemporaryDirectory() as folder:
        write_arpa(lm, Path(folder, "model.arpa"))
        model = KenLM(str(Path(folder, "model.arpa")), Dictionary(lm.words))
    words = lm.words[len(MARKERS) :]
    spellings = tokenizer.spellings(words)
    # It expects a separator after each word. Pieces have none, and do without.
    separated = all(tokenizer.tokens[options[0][0]] == WORD_START for options in spellings if options)
    separator = tokenizer.tokens.index(WORD_START) if separated else 0
    trie, start = peer.Trie(len(tokenizer.tokens), separator), model.start(True)
    for number, options in enumerate(spellings, len(MARKERS)):
        for tokens in options:
            trie.insert(
                [*tokens[1:], separator] if separated else tokens, number, model.score(start, number)[1]
            )
    trie.smear(peer.SmearingMode.MAX)
    tokens, output = len(tokenizer.tokens), config.output or "ctc"
    last_frame = np.where(np.arange(len(tokenizer.tokens)) == separator, 0, -100)

    def search(beam: int, log_probs: Sequence[np.ndarray]) -> list[str]:
        options = peer.LexiconDecoderOptions(
            beam_size=beam,
            beam_size_token=len(tokenizer.tokens),
            beam_threshold=beam_width(beam, config.lm_weight or 0, output),
            lm_weight=(config.lm_weight or 0) * math.log(10),
            word_score=config.word_bonus,
            unk_score=-math.inf,
            sil_score=0,
            log_add=True,
            criterion_type=peer.CriterionType.CTC,
        )
        decoder = peer.LexiconDecoder(options, trie, model, separator, 0, 0, [], False)
        texts = []
        for frames in log_probs:
            emissions = np.vstack([searched_scores(frames, tokens, output), last_frame]).astype(np.float32)
            emissions[:, 0] -= config.blank_penalty
            best = decoder.decode(emissions.ctypes.data, *emissions.shape)[0]
            texts.append(" ".join(lm.words[word] for word in best.words if word >= 0))
        return texts

    return search


def compare(
    tokenizer: Tokenizer,
    lm: NgramModel,
    config: DecoderConfig,
    log_probs: list[np.ndarray],
    references: list[str],
    seconds: float,
) -> None:
    def measure(name: str, search: Search, beam: int) -> tuple[float, float, int]:
        start = time.process_time()
        texts = search(beam, log_probs)
        spent, wer = time.process_time() - start, error_rates(references, texts)[0]
        print(f"| {name} | {beam} | {wer:.2f} | {spent:.2f} | {seconds / spent:,.0f} |", flush=True)
        return spent, wer, beam

    def ours(decoder: Decoder, beam: int, frames: Sequence[np.ndarray]) -> list[str]:
        return [best.text for [best] in decoder.with_settings(beam=beam).decode(frames)]

    decoder = Decoder(tokenizer, lm, config)
    decoder.decode([log_probs[0][:1]])  # compiles
    print(f"{len(references):,} utterances, {seconds / 60:.0f} minutes; {lm.description}\n")
    print("| Decoder | Beam | WER | CPU seconds | Times real time |\n|---|---|---|---|---|")
    if tokenizer.unit == "word":
        greedy = [tokenizer.decode(best_path(frames[:, : len(tokenizer.tokens)])) for frames in log_probs]
        print(f"| greedy | | {error_rates(references, greedy)[0]:.2f} | | |")
    # A new decoder for each row, so that none inherits a warm look-ahead cache.
    rows = [measure("asrkit", partial(ours, Decoder(tokenizer, lm, config)), beam) for beam in OUR_BEAMS]
    try:
        peer = flashlight(tokenizer, lm, decoder.config)
    except ImportError:
        print("\nflashlight-text is not installed, so it was skipped.")
        return
    for peer_spent, peer_wer, peer_beam in [measure("flashlight-text", peer, beam) for beam in PEER_BEAMS]:
        spent, _, beam = min((row for row in rows if row[1] <= peer_wer), default=(0, 0, 0))
        outcome = f"at beam {beam}, in {spent / peer_spent:.0%} of its time" if beam else "at no beam"
        print(f"\nflashlight-text's WER at beam {peer_beam} is reached {outcome}.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run_dir", type=Path, help="a finished run, with the LM to use")
    parser.add_argument("corpus_dir", type=Path)
    parser.add_argument("--corpus", default="librispeech_mini")
    parser.add_argument("--every", type=int, default=10, help="take one test utterance in this many")
    args = parser.parse_args()
    recognizer = Recognizer.load(args.run_dir, one_pass=True)
    if recognizer.lm is None:
        parser.error("this run has no language model")
    test = load_corpus(args.corpus, args.corpus_dir)["test"][:: args.every]
    waveforms = [read_audio(each.audio, recognizer.sample_rate) for each in test]
    compare(
        recognizer.tokenizer,
        recognizer.lm,
        recognizer.info.decoder,
        [recognizer.outputs(waveform) for waveform in waveforms],
        [normalize(each.text, recognizer.info.normalizer) for each in test],
        sum(map(len, waveforms)) / recognizer.sample_rate,
    )


if __name__ == "__main__":
    main()
