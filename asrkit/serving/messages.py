"""The JSON of Vosk's protocol: a client's settings in, results out."""

import json
import re
from dataclasses import dataclass, replace
from typing import Any

from asrkit.audio.resampling import MAX_SAMPLE_RATE, MIN_SAMPLE_RATE
from asrkit.decoding.grammar import UNKNOWN_PHRASE, Grammar
from asrkit.errors import UserError
from asrkit.inference.transcript import Transcript
from asrkit.serving.options import MAX_ALTERNATIVES

COMMANDS = ("config", "eof", "reset")


@dataclass(frozen=True)
class Settings:
    sample_rate: int
    max_alternatives: int = 0
    words: bool = True
    grammar: Grammar | None = None  # never a string, which could name a file
    rejection: str = ""  # the text of a rejected utterance


def read_command(text: str) -> tuple[str, Any]:
    try:
        message = json.loads(text)
        json.dumps(message, ensure_ascii=False).encode()  # an escape can be half of a character
    except (ValueError, RecursionError):
        raise UserError("a text message must be valid JSON; send audio as binary messages") from None
    for command in COMMANDS if isinstance(message, dict) else ():
        if command in message:
            return command, message[command]
    raise UserError(f"a text message must be an object with one of the keys {', '.join(COMMANDS)}")


def configure(settings: Settings, config: Any, loose_phrases: bool) -> Settings:
    """The settings after a `config` message. Unknown keys are passed over, as Vosk does."""
    if not isinstance(config, dict):
        raise UserError('config must be an object, such as {"sample_rate": 16000}')
    if "model" in config:
        raise UserError("a client cannot choose the model; leave out the key model")
    settings = replace(
        settings,
        sample_rate=_number(config, "sample_rate", settings.sample_rate, MIN_SAMPLE_RATE, MAX_SAMPLE_RATE),
        max_alternatives=_number(config, "max_alternatives", settings.max_alternatives, 0, MAX_ALTERNATIVES),
        words=bool(config.get("words", settings.words)),
    )
    if not config.keys() & {"phrase_list", "grammar"}:
        return settings
    phrases, text = config.get("phrase_list") or [], config.get("grammar") or ""
    if not isinstance(phrases, list) or not all(isinstance(each, str) for each in (text, *phrases)):
        raise UserError("phrase_list must be a list of strings, and grammar the text of a grammar")
    if phrases and text:
        raise UserError("give phrase_list or grammar, not both")
    grammar = Grammar(text) if text else None
    if phrases:
        grammar = _word_loop(phrases) if loose_phrases else replace(Grammar.read(phrases), name="phrase_list")
    return replace(settings, grammar=grammar, rejection=UNKNOWN_PHRASE if UNKNOWN_PHRASE in phrases else "")


def final_result(final: Transcript, settings: Settings, offset: float) -> dict[str, Any]:
    """`offset` is when the transcript's stream began, in seconds of the connection's audio."""

    def describe(transcript: Transcript) -> dict[str, Any]:
        words = [
            {
                "conf": round(word.confidence, 6),
                "end": round(offset + word.end, 3),
                "start": round(offset + word.start, 3),
                "word": word.text,
            }
            for word in transcript.words
        ]
        text = settings.rejection if transcript.rejected else transcript.text
        extras = {
            "result": settings.words and words,
            "tags": transcript.tags,
            "rejected": transcript.rejected,
        }
        return {key: value for key, value in extras.items() if value} | {"text": text}

    if not settings.max_alternatives:
        return describe(final)
    ranked = (final, *final.alternatives)
    return {"alternatives": [{"confidence": round(each.score, 6)} | describe(each) for each in ranked]}


def _number(config: dict[str, Any], key: str, default: int, low: int, high: int) -> int:
    try:
        if low <= (value := float(config.get(key, default))) <= high:
            return round(value)
    except (TypeError, ValueError, OverflowError):
        pass
    raise UserError(f"{key} must be a number from {low} to {high}")


def _word_loop(phrases: list[str]) -> Grammar:
    """The phrases' words in any order."""
    words = dict.fromkeys(word for word in " ".join(phrases).split() if word != UNKNOWN_PHRASE)
    quoted = ['"' + re.sub(r'["\\]', r"\\\g<0>", word) + '"' for word in words]
    return Grammar(f"public <words> = ({' | '.join(['<VOID>', *quoted])})+;", "phrase_list")
