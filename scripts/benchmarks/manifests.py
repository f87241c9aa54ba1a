"""CPU time and memory to load a synthetic manifest in each format, beside Lhotse on its own.

The recordings do not exist, so our times include a search for them in every place.
"""

import argparse
import importlib.util
import json
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

TEXT = "the quick brown fox jumps over the lazy dog and runs back into the woods before night falls"
OURS = "from asrkit.data.formats.sources import read_sources", "read_sources([path], [])"
LHOTSE = "from lhotse import load_manifest", "load_manifest(path)"
# Each load has a process to itself, so that its peak memory is its own.
MEASURE = """
import pathlib, resource, sys, time
{}
path, before, start = pathlib.Path(sys.argv[1]), resource.getrusage(0).ru_maxrss, time.process_time()
print(len({}), time.process_time() - start, (resource.getrusage(0).ru_maxrss - before) / 1024)
"""


def lines(name: str, count: int) -> Iterator[str]:
    if name == "train.csv":
        yield "id,audio,text,speaker,duration"
    if name == "train.tsv":
        yield "client_id\tpath\tsentence"
    for i in range(count):
        id, audio, speaker = f"u{i}", f"/corpus/{i // 100}/u{i}.flac", f"s{i // 100}"
        if name == "cuts.jsonl":
            span = {"id": id, "start": 0.0, "duration": 6.25, "channel": 0}
            source = {"type": "file", "channels": [0], "source": audio}
            recording = {
                "id": id,
                "sources": [source],
                "sampling_rate": 16000,
                "num_samples": 100_000,
                "duration": 6.25,
            }
            supervision = span | {"recording_id": id, "text": TEXT, "speaker": speaker}
            yield json.dumps(
                span | {"supervisions": [supervision], "recording": recording, "type": "MonoCut"}
            )
        elif name == "train.jsonl":
            yield json.dumps({"id": id, "audio": audio, "text": TEXT, "speaker": speaker, "duration": 6.25})
        else:
            yield {
                "train.csv": f"{id},{audio},{TEXT},{speaker},6.25",
                "train.tsv": f"{speaker}\t{audio}\t{TEXT}",
                "wav.scp": f"{id} {audio}",
                "text": f"{id} {TEXT}",
                "utt2spk": f"{id} {speaker}",
            }[name]


def main() -> None:
    formats = {
        "jsonl": ["train.jsonl"],
        "csv": ["train.csv"],
        "tsv": ["train.tsv"],
        "kaldi": ["wav.scp", "text", "utt2spk"],
        "cuts": ["cuts.jsonl"],
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--utterances", type=int, default=300_000)
    parser.add_argument("--formats", nargs="+", choices=formats, default=list(formats))
    options = parser.parse_args()
    has_lhotse = importlib.util.find_spec("lhotse")
    print("| Format | Reader | Utterances | CPU seconds | Added memory, MB |\n|---|---|---|---|---|")
    for format in options.formats:
        with tempfile.TemporaryDirectory() as folder:
            for name in formats[format]:
                with Path(folder, name).open("w") as file:
                    file.writelines(f"{line}\n" for line in lines(name, options.utterances))
            readers = {"asrkit": OURS} | ({"Lhotse": LHOTSE} if has_lhotse and format == "cuts" else {})
            for reader, code in readers.items():
                command = [sys.executable, "-c", MEASURE.format(*code), f"{folder}/{formats[format][0]}"]
                count, seconds, megabytes = map(float, subprocess.check_output(command).split())
                print(f"| {format} | {reader} | {count:,.0f} | {seconds:.2f} | {megabytes:.0f} |", flush=True)
    if not has_lhotse:
        print("\nLhotse is not installed, and was skipped.")


if __name__ == "__main__":
    main()
