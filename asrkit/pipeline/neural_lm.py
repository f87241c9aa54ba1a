"""The language model of the second pass: trained once on the n-gram model's text, and then cached."""

import logging
import shutil
from collections.abc import Sequence
from itertools import chain
from pathlib import Path

import numpy as np
import torch
from filelock import FileLock
from safetensors.torch import save

from asrkit.config import Config, LMConfig, OptimConfig, TrainerConfig
from asrkit.config.schema import HUB
from asrkit.decoding.lm_text import LMText
from asrkit.models.language import BOUNDARY, LanguageModel
from asrkit.ngram.corpus import Corpus, number_words
from asrkit.ngram.model import BEGIN, END, MARKERS
from asrkit.store.lm_files import cache_entry
from asrkit.store.neural_files import NeuralFiles, load_cached_neural, save_neural
from asrkit.store.run_folder import RunFolder
from asrkit.tokenizer.pieces import PieceTokenizer, train_pieces
from asrkit.training.hardware import Hardware
from asrkit.training.text import ROW, ROWS, TextCourse
from asrkit.training.trainer import Trainer

log = logging.getLogger(__name__)

METHOD = "lstmp 1"  # part of the cache's key: change it with any change to what is built
PIECES, WORDS_FOR_PIECES = 4000, 1_000_000  # pieces beyond the alphabet, and the words that they come from
MOST_PASSES, EPOCHS, LAYERS = 4, 20, 2
FEWEST_STEPS, MOST_ACCUMULATED = 1000, 4
MOST_DEV_SENTENCES = 1000
OPTIM = OptimConfig(lr=0.01, muon_lr=0.02, weight_decay=0.015, max_norm=None)


def prepare_neural(
    config: LMConfig, text: LMText, dev: Sequence[str], precision: str, hardware: Hardware
) -> NeuralFiles:
    assert config.neural
    if config.neural.startswith(HUB):
        folder = Path(config.neural.removeprefix(HUB)).expanduser()
        return NeuralFiles(f"{HUB}{folder.absolute()}" if folder.is_dir() else config.neural, config.neural)
    dev = list(dev[:MOST_DEV_SENTENCES])
    entry = cache_entry(text.key(METHOD, [config.neural_tokens, text.mixed_in, sorted(text.leaks), dev]))
    entry.mkdir(parents=True, exist_ok=True)
    with FileLock(entry / "lock"):
        if (neural := load_cached_neural(entry)) is None:
            log.info("Training the neural language model; later runs on the same text find it in the cache")
            work = RunFolder(entry / "training")
            neural = _train(text, dev, config.neural_tokens, precision, hardware, work)
            save_neural(entry, neural)
            shutil.rmtree(work.path)
    return neural


def _spell(text: LMText, most: int) -> tuple[PieceTokenizer, np.ndarray]:
    """Word pieces that suit the text, and about `most` tokens of it."""
    corpus = number_words(map(text.split, chain(text.sentences(), text.mixed_in)))
    pieces = _learn_pieces(corpus, "".join(sorted(set().union(*text.transcripts))))
    return pieces, _sample(corpus, pieces, most)


def _train(
    text: LMText, dev: list[str], most: int, precision: str, hardware: Hardware, work: RunFolder
) -> NeuralFiles:
    pieces, tokens = _spell(text, most)
    total = min(most, MOST_PASSES * len(tokens))
    # The parameters grow with the square root of the tokens; this is 640 for 40 million.
    cell_dim = int(np.clip(64 * round((total / 4000) ** 0.25), 128, 1024))
    held_out = [[pieces.encode(word) for word in text.split(sentence).split()] for sentence in dev]
    step_rows = ROWS * int(np.clip(total // (ROW * ROWS * FEWEST_STEPS), 1, MOST_ACCUMULATED))
    rows = step_rows if hardware.device.type == "cuda" else ROWS
    trainer = TrainerConfig(epochs=EPOCHS, accumulate=step_rows // rows, average=0, precision=precision)
    with torch.random.fork_rng([]):
        torch.default_generator.manual_seed(0)
        model = LanguageModel(len(pieces.tokens), LAYERS, cell_dim).to(hardware.device)
        course = TextCourse(model, tokens, held_out, total // EPOCHS, rows, precision == "bf16", hardware)
        Trainer(Config(optim=OPTIM, trainer=trainer), course, hardware, work).fit()
    weights = save({name: each.to("cpu", torch.float16) for name, each in model.state_dict().items()})
    size = sum(each.numel() for each in model.parameters())
    description = f"an LSTMP of {size:,} parameters, trained on {total:,} word pieces"
    return NeuralFiles("lstmp", description, weights, pieces.definition)


def _learn_pieces(corpus: Corpus, spoken_letters: str) -> PieceTokenizer:
    counts = corpus.counts[len(MARKERS) :]
    drawn = np.random.default_rng(0).multinomial(min(WORDS_FOR_PIECES, counts.sum()), counts / counts.sum())
    words = zip(corpus.words[len(MARKERS) :], drawn.tolist(), strict=True)
    texts = [f"{word} " * count for word, count in words if count] + [" ".join(spoken_letters)]
    return train_pieces("bpe", PIECES + len(set().union(*texts)), texts, 0)


def _sample(corpus: Corpus, pieces: PieceTokenizer, most: int) -> np.ndarray:
    """The tokens of a random share of the sentences, about `most` in all."""
    spellings = [pieces.encode(word) for word in corpus.words]
    spellings[BEGIN], spellings[END] = [BOUNDARY], []
    lengths, spelt = np.array(list(map(len, spellings))), np.fromiter(chain(*spellings), np.int32)
    share, ends, rng, parts = most / (corpus.counts @ lengths), lengths.cumsum(), np.random.default_rng(0), []
    for chunk in corpus.chunks():
        sentence = np.cumsum(chunk == BEGIN)
        words = chunk[(rng.random(sentence.max(initial=0) + 1) < share)[sentence] | (sentence == 1)]
        sizes = lengths[words]
        parts.append(spelt[np.repeat(ends[words] - sizes.cumsum(), sizes) + np.arange(sizes.sum())])
    return np.concatenate(parts)
