"""Synthesise the demo corpus with espeak-ng: python -m scripts.make_demo_corpus FOLDER"""

import argparse
import io
import json
import random
import re
import subprocess
from pathlib import Path

import numpy as np
import soundfile

from asrkit.audio.resampling import convert

SAMPLE_RATE = 16000
OPUS_COMPRESSION = 0.97  # libsndfile maps 0 to 1 onto 256 to 6 kbit/s
UTTERANCES_PER_VOICE = 13
ACCENTS = ["en-us", "en", "en-gb-x-rp", "en-us-nyc"]  # "en-gb" would ignore the variant
VOICES = {
    "train": "m1 m2 m4 m5 m7 m8 f1 f2 f4 f5 Alex Alicia Andrea Andy Annie Denis Gene Hugo Lee Mario Michael "
    "adam anika aunty belinda benjamin boris edward grandma iven john klatt max paul quincy robert "
    "grandpa zac",
    "dev": "m6 linda Diogo travis steph",
    "test": "m3 f3 Mike victor shelby",
}
GRAMMAR = {
    "command": [
        "turn {state} the {room} {device}",
        "please turn the {device} {state}",
        "{move} the {room} {opening}",
        "please {move} the {opening}",
        "set a timer for {count} {period}",
        "set the {device} to level {digit}",
        "make the {light} {colour}",
        "call {digit} {digit} {digit}",
        "{play} the music in the {room}",
    ],
    "state": ["on", "off", "up", "down"],
    "room": ["kitchen", "bedroom", "garden", "office"],
    "device": ["light", "fan", "radio", "heater"],
    "light": ["light", "{room} light"],
    "move": ["open", "close"],
    "opening": ["door", "window"],
    "period": ["minutes", "seconds"],
    "colour": ["red", "green", "blue", "yellow"],
    "play": ["play", "stop"],
    "count": ["two", "three", "four", "five", "six", "seven", "eight", "nine"],
    "digit": ["zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine"],
}


def expand(symbol: str, choices: random.Random) -> str:
    return re.sub(r"\{(\w+)\}", lambda match: expand(match[1], choices), choices.choice(GRAMMAR[symbol]))


def speak(text: str, voice: str, rng: np.random.Generator) -> np.ndarray:
    """`text` at a random speed, pitch and level, with pauses around it and noise over it."""
    speed, pitch, gap = rng.integers(135, 185), rng.integers(35, 66), rng.integers(1, 4)
    options = f"--stdout -z -a 60 -v {voice} -s {speed} -p {pitch} -g {gap}".split()
    wav = subprocess.run(["espeak-ng", *options, text], check=True, capture_output=True).stdout
    speech = convert(*soundfile.read(io.BytesIO(wav), dtype="float32"), SAMPLE_RATE)
    samples = np.pad(speech, rng.integers(SAMPLE_RATE // 10, SAMPLE_RATE // 4, size=2))
    spectrum = np.fft.rfft(rng.standard_normal(len(samples)))
    frequencies = np.fft.rfftfreq(len(samples), 1 / SAMPLE_RATE)
    noise = np.fft.irfft(spectrum / (frequencies + 100) ** rng.uniform(0, 1), len(samples))  # white to brown
    samples = samples + noise * speech.std() / noise.std() * 10 ** (-rng.uniform(18, 35) / 20)
    return samples / np.abs(samples).max() * rng.uniform(0.3, 0.8)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    choices, rng = random.Random(0), np.random.default_rng(0)
    for split, variants in VOICES.items():
        (folder / split).mkdir(parents=True, exist_ok=True)
        lines = []
        for index, variant in enumerate(variants.split()):
            for number in range(UTTERANCES_PER_VOICE):
                name, text = f"{variant.lower()}-{number:02}", expand("command", choices)
                samples = speak(text, f"{ACCENTS[index % len(ACCENTS)]}+{variant}", rng)
                audio = f"{split}/{name}.opus"
                soundfile.write(
                    folder / audio,
                    samples,
                    SAMPLE_RATE,
                    "OPUS",
                    format="OGG",
                    compression_level=OPUS_COMPRESSION,
                )
                lines.append(
                    json.dumps({"id": name, "audio": audio, "text": text, "speaker": variant.lower()})
                )
        (folder / f"{split}.jsonl").write_text("\n".join(lines) + "\n", encoding="utf-8")


if __name__ == "__main__":
    main()
