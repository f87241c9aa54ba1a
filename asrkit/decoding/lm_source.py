"""From the `lm` settings to a language model, which is built once and then mapped from the cache."""

import hashlib
import json
import logging
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from filelock import FileLock

from asrkit import files
from asrkit.config import LMConfig, as_paths
from asrkit.decoding.arpa import read_arpa
from asrkit.decoding.kneser_ney import check_settings, estimate, number_words
from asrkit.decoding.lm_text import is_spaced, read_sentences, split_unspaced, without_marks
from asrkit.decoding.ngram import FORMAT_VERSION, NgramModel
from asrkit.errors import UserError
from asrkit.text import normalize

log = logging.getLogger(__name__)

MIN_COVERAGE = 0.3  # of the running words of the transcripts
SHORTEST_LEAK = 40  # characters; a shorter sentence may well occur twice by chance


def prepare_lm(
    config: LMConfig, transcripts: Sequence[str], normalizer: str, dev: Sequence[str] = ()
) -> NgramModel | None:
    """The model that `config` names, fitted to the spelling of the normalised training `transcripts`.

    The longer `dev` transcripts are left out of `config.text`: weights tuned on sentences that the model has
    learnt by heart would trust it too much.
    """
    if config.name == "none":
        return None
    check_settings(config.order, config.prune)
    paths = as_paths(config.arpa or config.text or None)
    sentences = [sentence for sentence in map(without_marks, transcripts) if sentence.strip()]
    if not paths and not sentences:
        raise UserError("the training transcripts hold no words for a language model; set lm.text or lm=none")
    spaced = is_spaced(sentences)
    split = str if spaced else split_unspaced
    text = "\n".join(sentences)
    # Even without a normaliser, a model takes the letter case of transcripts that have only one.
    recase = str.upper if text.isupper() else str.lower if text.islower() else str

    contents = [files.content_digest(path) for path in paths] or text
    leaks = {sentence for sentence in dev if config.text and len(sentence) >= SHORTEST_LEAK}
    settings = None if config.arpa else [config.order, list(config.prune), sorted(leaks)]
    key = json.dumps([FORMAT_VERSION, contents, settings, normalizer, spaced, recase.__name__])
    folder = files.cache_dir() / "lm" / hashlib.sha256(key.encode()).hexdigest()[:24]
    source = ", ".join(path.name for path in paths) or "the training transcripts"
    folder.mkdir(parents=True, exist_ok=True)
    with FileLock(folder / "lock"):
        while (model := NgramModel.load(folder)) is None:
            log.info(f"Building the language model from {source}")
            if config.arpa:
                model = read_arpa(paths[0], lambda word: recase(normalize(word, normalizer)))
            else:
                lines = map(recase, read_sentences(paths, normalizer)) if paths else sentences
                corpus = number_words(split(line) for line in lines if line not in leaks)
                model = estimate(corpus, config.order, config.prune)
            model.save(folder)

    counts = Counter(split(text).split())
    known = sum(counts[word] for word in model.words)
    if paths and known < MIN_COVERAGE * counts.total():
        raise UserError(
            f"{source}: has only {known / counts.total():.0%} of the words in the training transcripts; "
            "use a language model of their language and spelling"
        )
    return replace(model, source=source, spaced=spaced)
