"""Add the phone task of Kaldi's THCHS-30 recipe to finished runs.

The search uses the corpus's phone trigram and no words, and the references are its phone transcripts.
"""

import argparse
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from asrkit import Recognizer, cli
from asrkit.audio.reading import read_audio
from asrkit.config import DecoderConfig, LMConfig
from asrkit.data.corpora import thchs30
from asrkit.data.utterance import Utterance
from asrkit.decoding.decoder import Decoder
from asrkit.decoding.lm_source import prepare_lm
from asrkit.decoding.tuning import tune
from asrkit.errors import UserError
from asrkit.store.results import save_results, write_decode
from asrkit.store.run_folder import DECODE_LOG, RunFolder, find_runs
from asrkit.tokenizer import WORD_START, Spelling
from asrkit.tokenizer.phones import PhoneTokenizer


class PhonesAsWords(PhoneTokenizer):
    """The units of a phone model, with each phone a whole word."""

    def __init__(self, tokens: list[str]) -> None:
        phones = {phone: [phone] for phone in tokens[tokens.index(WORD_START) + 1 :]}
        super().__init__(phones, [WORD_START + token if token in phones else token for token in tokens])

    def spellings(self, words: Sequence[str]) -> list[list[Spelling]]:
        return [[(self._ids[WORD_START + word],)] if word in self.lexicon else [] for word in words]


def add_phone_rows(folder: RunFolder, corpus_dir: Path | None) -> None:
    config = folder.config()
    if (config.data.corpus, config.tokenizer.name) != ("thchs30", "phones"):
        raise UserError(f"{folder.path}: is not a phone model of THCHS-30; train one with recipe=thchs30")
    corpus_dir = corpus_dir or Path(folder.locate(config.corpus_dir))
    if not corpus_dir.is_dir():
        raise UserError(f"{corpus_dir}: no such folder; say where the corpus is with --corpus-dir")
    sets, recognizer = thchs30.load(corpus_dir, thchs30.PHONES), Recognizer.load(folder.path, greedy=True)
    texts = {name: [utterance.text for utterance in sets[name]] for name in sets}
    units = PhonesAsWords(recognizer.tokenizer.tokens)
    lm = prepare_lm(LMConfig(arpa=str(thchs30.phone_lm(corpus_dir))), texts["train"], "none")

    def log_probs(utterance: Utterance) -> np.ndarray:
        """(T, V). The mark between words counts as a blank."""
        scores = recognizer.log_probs(read_audio(utterance.audio, recognizer.sample_rate)).copy()
        mark = units.tokens.index(WORD_START)
        scores[:, 0], scores[:, mark] = np.logaddexp(scores[:, 0], scores[:, mark]), -np.inf
        return scores

    settings = tune(units, lm, DecoderConfig(oov_penalty=0), list(map(log_probs, sets["dev"])), texts["dev"])
    decoder, rows = Decoder(units, lm, settings), []
    for name in "dev", "test":
        heard = [decoder.decode([log_probs(utterance)])[0][0].text for utterance in sets[name]]
        rows.append(write_decode(folder.path, name, "phone_lm", sets[name], texts[name], heard, "phone"))
        # Kaldi's recipe splits all output into characters before it scores, and so counts "zh ix4" as five.
        letters = ([" ".join(text.replace(" ", "")) for text in side] for side in (texts[name], heard))
        rows.append(write_decode(folder.path, name, "phone_lm_letters", sets[name], *letters, "phone"))
    save_results(folder.path, rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", type=Path, nargs="+", metavar="DIR", help="searched recursively for runs")
    parser.add_argument("--corpus-dir", type=Path, metavar="DIR", help="default: each run's own")
    args = parser.parse_args()
    with cli.command():
        if not (finished := [folder for folder in find_runs(args.folders) if folder.results()]):
            raise UserError("there is no finished run in these folders; train one with recipe=thchs30")
        for folder in finished:
            with folder.claim(DECODE_LOG):
                add_phone_rows(folder, args.corpus_dir)


if __name__ == "__main__":
    main()
