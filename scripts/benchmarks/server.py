"""Live streams against `asrkit serve` on loopback, with clients that vanish: reply times and memory.

python -m scripts.benchmarks.server MODEL --streams 150 --seconds 600
"""

import argparse
import asyncio
import json
import random
import subprocess
import sys
import time
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import psutil
from websockets import WebSocketException
from websockets.asyncio.client import connect

from asrkit.audio.reading import read_audio
from asrkit.data.corpora import load_corpus

RATE, ROWS, PROMPT_SECONDS = 16000, 10, 0.2


@dataclass
class Load:
    uri: str
    recordings: list[tuple[str, bytes]]
    args: argparse.Namespace
    delays: list[float] = field(default_factory=list)
    calls: Counter = field(default_factory=Counter)

    async def caller(self, choices: random.Random) -> None:
        await asyncio.sleep(choices.random())
        while True:
            try:
                self.calls[await self.call(choices)] += 1
            except (WebSocketException, OSError):
                self.calls["failed"] += 1
                await asyncio.sleep(1)

    async def call(self, choices: random.Random) -> str:
        """A few utterances at the pace of speech. A reply's delay counts from when its audio was due."""
        texts, parts = zip(*choices.choices(self.recordings, k=3), strict=True)
        audio, size = b"".join(parts), 2 * round(self.args.chunk * RATE)
        dies = choices.randrange(len(audio)) if choices.random() < self.args.killed else len(audio) + size
        phrases = texts if choices.random() < self.args.grammars else []
        async with connect(self.uri, proxy=None, ping_interval=None) as client:
            await client.send(json.dumps({"config": {"sample_rate": RATE, "phrase_list": phrases}}))
            due = time.monotonic()
            for at in range(0, len(audio), size):
                await asyncio.sleep((due := due + self.args.chunk) - time.monotonic())
                await client.send(audio[at : at + size])
                if at + size > dies:
                    client.transport.abort()
                    return "killed"
                await client.recv()
                self.delays.append(time.monotonic() - due)
            await client.send('{"eof" : 1}')
            return "finished" if "text" in json.loads(await client.recv()) else "failed"

    async def run(self, server: psutil.Process) -> None:
        callers = [asyncio.create_task(self.caller(random.Random(n))) for n in range(self.args.streams)]
        print("| Second | Replies | Within 200 ms | Median, ms | 95%, ms | Server's CPU | Its memory, MB |")
        print("|--:" * 7 + "|")
        server.cpu_percent()
        for row in range(1, ROWS + 1):
            await asyncio.sleep(self.args.seconds / ROWS)
            delays, self.delays = np.array(self.delays), []
            median, high = 1000 * np.percentile(delays if len(delays) else [np.nan], [50, 95])
            prompt = (delays <= PROMPT_SECONDS).sum() / max(len(delays), 1)
            print(
                f"| {row * self.args.seconds / ROWS:g} | {len(delays)} | {prompt:.1%} | {median:.0f} "
                f"| {high:.0f} | {server.cpu_percent():.0f}% | {server.memory_info().rss / 1e6:.0f} |",
                flush=True,
            )
        print(
            "\nCalls:", ", ".join(f"{self.calls[each]} {each}" for each in ("finished", "killed", "failed"))
        )
        for caller in callers:
            caller.cancel()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("model", help="a streaming export or run")
    parser.add_argument("--streams", type=int, default=150)
    parser.add_argument("--seconds", type=float, default=600)
    parser.add_argument("--chunk", type=float, default=0.2, help="seconds in a message, as in Vosk's clients")
    parser.add_argument("--killed", type=float, default=0.2, help="the share of calls that vanish midway")
    parser.add_argument("--grammars", type=float, default=0.0, help="the share of calls with a phrase list")
    parser.add_argument("--beam", help="the model's own by default")
    parser.add_argument("--corpus", default="demo")
    parser.add_argument("--corpus-dir", type=Path, default=Path())
    args = parser.parse_args()

    recordings = [
        (
            each.text,
            (read_audio(each.audio, RATE).clip(-1, 1) * 32767).astype("<i2").tobytes() + bytes(2 * RATE),
        )
        for each in load_corpus(args.corpus, args.corpus_dir)["test"][:100]
    ]
    command = ["-m", "asrkit.serve", args.model, "--port", "0", "--max-streams", str(2 * args.streams)]
    command += ["--beam", args.beam] if args.beam else []
    with subprocess.Popen([sys.executable, *command], stdout=subprocess.PIPE, text=True) as server:
        try:
            uri = (server.stdout.readline() or sys.exit("the server did not start")).split()[-1]
            asyncio.run(Load(uri, recordings, args).run(psutil.Process(server.pid)))
        finally:
            server.terminate()


if __name__ == "__main__":
    main()
