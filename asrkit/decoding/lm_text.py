"""The text that the `lm` settings name, as every kind of language model learns from it."""

import hashlib
import json
from collections.abc import Iterator, Sequence

from asrkit.config import LMConfig
from asrkit.config.keys import as_paths
from asrkit.errors import UserError
from asrkit.files import content_digest
from asrkit.ngram.sentences import is_spaced, read_sentences, split_unspaced, without_marks

SHORTEST_LEAK = 40  # characters; a shorter sentence may well occur twice by chance


class LMText:
    """It is fitted to the spelling of the normalised training `transcripts`.

    The longer `dev` sentences are left out: weights tuned on what a model knows by heart trust it too much.
    """

    def __init__(
        self, config: LMConfig, transcripts: Sequence[str], normalizer: str, dev: Sequence[str]
    ) -> None:
        self.normalizer = normalizer
        self.paths = as_paths(config.arpa or (config.transcript_weight != 1 and config.text) or None)
        self.transcripts = [sentence for sentence in map(without_marks, transcripts) if sentence.strip()]
        if not self.paths and not self.transcripts:
            raise UserError(
                "the training transcripts hold no words for a language model; set lm.text or lm=none"
            )
        self.spaced = is_spaced(self.transcripts)
        self.split = str if self.spaced else split_unspaced
        spoken = "\n".join(self.transcripts)
        # Even without a normaliser, a model takes the letter case of transcripts that have only one.
        self.recase = str.upper if spoken.isupper() else str.lower if spoken.islower() else str
        has_text = bool(self.paths) and not config.arpa
        self.leaks = {sentence for sentence in dev if has_text and len(sentence) >= SHORTEST_LEAK}
        mixes = has_text and config.transcript_weight != 0
        self.mixed_in = [sentence for sentence in self.transcripts if mixes and sentence not in self.leaks]

    def sentences(self) -> Iterator[str]:
        """Those of the files, or else the transcripts."""
        if not self.paths:
            return iter(self.transcripts)
        read = map(self.recase, read_sentences(self.paths, self.normalizer))
        return (sentence for sentence in read if sentence not in self.leaks)

    def key(self, method: object, settings: object) -> str:
        """The name in the cache of what a method builds from this text."""
        contents = [content_digest(path) for path in self.paths] or "\n".join(self.transcripts)
        facts = [method, contents, settings, self.normalizer, self.spaced, self.recase.__name__]
        return hashlib.sha256(json.dumps(facts).encode()).hexdigest()[:24]
