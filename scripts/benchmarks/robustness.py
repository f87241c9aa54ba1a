"""WER of a run's test set with silence, real sounds, real rooms and a telephone line.

SOUNDS and ROOMS are folders of recordings and of impulse responses that the model was not trained on.
"""

import argparse
from pathlib import Path

import numpy as np

from asrkit import Recognizer, cli
from asrkit.audio import conditions, synthetic
from asrkit.audio.reading import find_audio, read_audio
from asrkit.data.utterance import Utterance
from asrkit.data.waveforms import read_waveforms
from asrkit.pipeline.robustness import score_under
from asrkit.scoring.edits import percent
from asrkit.store.results import read_decode
from asrkit.store.run_folder import RunFolder


def gate(samples: np.ndarray, rate: int, rng: np.random.Generator) -> np.ndarray:
    """A noise gate: zeros wherever 100 ms lie 30 dB below the loud parts."""
    levels = np.sqrt(np.abs(synthetic.convolve(samples**2, np.ones(rate // 10))))
    return samples * (np.roll(levels, -rate // 20) > 0.03 * np.quantile(levels, 0.95))


def add_room_tone(samples: np.ndarray, rate: int, rng: np.random.Generator) -> np.ndarray:
    tone = 0.01 * samples.std() * synthetic.colour(rng, rng.standard_normal(8 * rate), rate)
    return np.concatenate([tone[: 4 * rate], samples, tone[4 * rate :]])


def table(sounds: list[np.ndarray], rooms: list[np.ndarray]) -> dict[str, conditions.Condition]:
    def add_sound(samples: np.ndarray, rate: int, rng: np.random.Generator) -> np.ndarray:
        return conditions.mix(samples, np.trim_zeros(sounds[rng.integers(len(sounds))]))

    def add_room(samples: np.ndarray, rate: int, rng: np.random.Generator) -> np.ndarray:
        return conditions.reverberate(samples, rooms[rng.integers(len(rooms))])

    return {
        "Clean": conditions.CONDITIONS["Clean"],
        "1.5 s of zeros before and 3 s after": conditions.add_zeros,
        "2.5 s of 1-bit dither before": conditions.add_dither,
        "4 s of room tone before and after": add_room_tone,
        "Through a noise gate": gate,
        "Real sounds at 10 dB": add_sound,
        "Real rooms" if rooms else "Synthetic rooms": add_room if rooms else conditions.add_room,
        "Telephone band and GSM": conditions.telephone,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("runs", nargs="+", type=Path, metavar="RUN", help="or an export of the run before it")
    parser.add_argument("--sounds", required=True, type=Path)
    parser.add_argument("--rooms", type=Path, help="default: synthetic ones")
    parser.add_argument("--set", default="test", help="choose settings on dev")
    parser.add_argument("--every", type=int, default=1, metavar="N", help="take every Nth utterance")
    parser.add_argument("--repeat", type=int, default=1, metavar="N", help="hear each in N sounds and rooms")
    args = parser.parse_args()
    cli.take_over_process()
    columns: list[dict[str, str]] = []
    for run in args.runs:
        if rows := RunFolder(run).results():
            scores, listed = read_decode(run, rows[args.set, "beam"])
            listed["text"] = scores.references
            utterances = list(map(Utterance, *(listed[name] for name in Utterance._fields)))[:: args.every]
        recognizer = Recognizer.load(run)
        rate, column = recognizer.sample_rate, {}
        audio = read_waveforms(utterances, rate)
        sounds = [read_audio(path, rate) for path in find_audio(args.sounds)]
        rooms = [read_audio(path, rate, channel=0) for path in find_audio(args.rooms)] if args.rooms else []
        rooms = [room[max(np.abs(room).argmax() - rate // 100, 0) :] for room in rooms]  # without the delay
        for name, condition in table(sounds, rooms).items():
            times = args.repeat if name.endswith(("dB", "rooms")) else 1
            found = score_under(condition, recognizer, utterances * times, audio * times)
            column[name] = f"{percent(*found.tally()):.1f}"
        worded = np.mean([bool(each) for each in recognizer.transcribe_all(sounds)])
        columns.append(column | {"Sound clips that yield words": f"{worded:.0%}"})
    print("| Test audio |", " | ".join(run.name for run in args.runs), "|")
    print("|---|" + "--:|" * len(columns))
    for name in columns[0]:
        print("|", " | ".join([name, *(column[name] for column in columns)]), "|")


if __name__ == "__main__":
    main()
