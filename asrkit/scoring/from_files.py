"""From a file of references and a file of hypotheses to their scores."""

import logging
import re
from pathlib import Path

from asrkit.errors import UserError
from asrkit.scoring.alternatives import closest
from asrkit.scoring.edits import characters, is_unspaced
from asrkit.scoring.formats import HYPOTHESIS, REFERENCE, SPEAKERS, Line, read_file
from asrkit.scoring.pairing import pair_by_name, pair_by_position
from asrkit.scoring.scores import Scores
from asrkit.text.corpus import normalize_corpus
from asrkit.text.normalizer import DEFAULT_NORMALIZER, normalize

log = logging.getLogger(__name__)

MAX_CHARACTERS = 250_000  # of one utterance, about four hours of speech; alignment is quadratic in it


def score_files(
    ref: Path, hyp: Path, rules: str = DEFAULT_NORMALIZER, utt2spk: Path | None = None, by: str | None = None
) -> Scores:
    """`by` is "position", or "id" to take first words for ids even where they look like words."""
    references = read_file(ref, REFERENCE, by == "position")
    hypotheses = read_file(hyp, HYPOTHESIS, by == "position")
    if not references.lines:
        raise UserError(f"{ref}: no words to score against; a line is `some words (id)` or `id some words`")
    if not by and references.doubtful and (hypotheses.doubtful or not hypotheses.lines):
        raise UserError(
            f"{ref}: the lines begin with words, such as {references.lines[0].id[:40]!r}, and seem to have "
            "no ids; add --by-position to pair whole lines, or --by-id if those are ids"
        )
    if line := next((line for line in hypotheses.lines if _has_alternatives(line)), None):
        raise UserError(f"{line.where}: only a reference can hold alternatives; keep one, or swap the files")
    pairs = (pair_by_position if by == "position" else pair_by_name)(references, hypotheses)
    if missing := [line.id for line, other in pairs if other is None]:
        message = "%s: no hypothesis for %d of %d utterances, such as %r; their words count as deletions"
        log.warning(message, hyp, len(missing), len(pairs), missing[0])

    lines = [line for line, _ in pairs]
    said, heard = _normalized(ref, lines, rules), _normalized(hyp, [other for _, other in pairs], rules)
    split = characters if is_unspaced(said) else str.split
    for index, line in enumerate(lines):
        if _has_alternatives(line):
            slots = [[normalize(option, rules) for option in slot] for slot in line.slots]
            try:
                said[index] = closest(slots, heard[index], split)
            except ValueError as error:
                raise UserError(f"{line.where}: {error}") from None
    if not any(said):
        raise UserError(f"{ref}: no words to score against; check which column holds the text")

    if utt2spk:
        known = {line.id or line.audio: line.slots[0][0] for line in read_file(utt2spk, SPEAKERS).lines}
        speakers = [known.get(line.id, "") for line in lines]
    else:  # sclite's rule
        speakers = [line.speaker or re.split("[-_]", line.id, maxsplit=1)[0] for line in lines]
    return Scores([line.id for line in lines], speakers, said, heard)


def _has_alternatives(line: Line) -> bool:
    return any(len(slot) > 1 for slot in line.slots)


def _normalized(path: Path, lines: list[Line] | list[Line | None], rules: str) -> list[str]:
    """With the first of any alternatives."""
    texts = [" ".join(slot[0] for slot in line.slots) if line else "" for line in lines]
    for line, text in zip(lines, texts, strict=True):
        if line and len(text) > MAX_CHARACTERS:
            raise UserError(f"{line.where}: more than {MAX_CHARACTERS:,} characters; split the utterance")
    try:
        texts, notes = normalize_corpus(texts, rules)
    except UserError as error:
        raise UserError(f"{path}: {error}") from None
    for note in notes:
        log.info("%s: %s", path, note)
    return texts
