"""Every benchmark in turn, each in a process of its own. One whose input is not given is skipped."""

import argparse
import shlex
import subprocess
import sys

PEERS = "pocketsphinx", "hf:openai/whisper-tiny", "hf:facebook/wav2vec2-base-960h"


def main() -> None:
    parser = argparse.ArgumentParser("make bench", description=__doc__)
    parser.add_argument("--corpus-dir", help="holds Mini LibriSpeech")
    parser.add_argument("--run", help="a finished librispeech_mini run")
    parser.add_argument("--streaming-run", help="the same with model=streaming")
    parser.add_argument("--lm-text", help="a large text to build an LM from")
    parser.add_argument("--only", nargs="+", metavar="NAME")
    args = parser.parse_args()
    corpus = args.corpus_dir
    benchmarks = {
        "layer": [],
        "fbank": [],
        "startup": [],
        "manifests": [],
        "scoring": [],
        "lm": [args.lm_text],
        "epoch": ["recipe=librispeech_mini", corpus and f"corpus_dir={corpus}"],
        "decoder": [args.run, corpus, "--every", "1"],
        "inference": [args.run, args.streaming_run, corpus],
        "long_audio": [corpus, args.run, args.streaming_run],
        "alignment": [args.run, corpus],
        "peers": [args.run, *PEERS, corpus and f"--corpus-dir={corpus}"],
        "server": [args.streaming_run],
        "scale": [corpus, "augment=light"],
    }
    failed = []
    for name in args.only or benchmarks:
        print(f"\n## {name}\n", flush=True)
        if None in benchmarks[name]:
            print("Skipped: its input is not given; see make bench ARGS=--help.")
            continue
        command = ["-m", f"scripts.benchmarks.{name}", *benchmarks[name]]
        print(f"    python {shlex.join(command)}\n", flush=True)
        if subprocess.run([sys.executable, *command]).returncode:
            failed.append(name)
    if failed:
        sys.exit(f"Failed: {', '.join(failed)}")


if __name__ == "__main__":
    main()
