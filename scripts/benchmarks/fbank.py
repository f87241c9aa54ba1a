"""80-bin fbank on one core, beside torchaudio and Kaldi's compute-fbank-feats (if it is on PATH).

Figures are times real time, by processor time. Kaldi's includes reading WAV, but not starting the program.
"""

import importlib.util
import resource
import shutil
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import soundfile
import torch
from torch import Tensor

from asrkit import cli
from asrkit.audio.fbank import INT16_SCALE, Fbank

BINS, TOTAL_SECONDS = 80, 600
CASES = [(16000, 1), (16000, 12), (16000, 300), (8000, 12)]  # sample rate, seconds an utterance


def seconds(function: Callable[[Tensor], Tensor], waveform: Tensor, count: int) -> float:
    """The best of three passes over `count` utterances."""
    times = []
    for _ in range(3):
        start = time.process_time()
        for _ in range(count):
            function(waveform)
        times.append(time.process_time() - start)
    return min(times)


def torchaudio_seconds(waveform: Tensor, rate: int, count: int) -> float | None:
    if not importlib.util.find_spec("torchaudio"):
        return None
    from torchaudio.compliance.kaldi import fbank

    scaled = waveform[None] * INT16_SCALE
    return seconds(lambda samples: fbank(samples, num_mel_bins=BINS, sample_frequency=rate), scaled, count)


def kaldi_seconds(waveform: Tensor, rate: int, count: int) -> float | None:
    if not shutil.which("compute-fbank-feats"):
        return None
    options = [f"--num-mel-bins={BINS}", f"--sample-frequency={rate}", "--dither=0"]

    def run(path: Path, utterances: int) -> float:
        listing = "".join(f"u{index} {path}\n" for index in range(utterances)).encode()
        before = resource.getrusage(resource.RUSAGE_CHILDREN)
        command = ["compute-fbank-feats", *options, "scp:-", "ark:/dev/null"]
        subprocess.run(command, input=listing, check=True, capture_output=True)
        return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - sum(before[:2])

    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "noise.wav")
        soundfile.write(path, waveform.numpy(), rate, "PCM_16")
        return min(run(path, count + 1) for _ in range(3)) - min(run(path, 1) for _ in range(3))


def main() -> None:
    torch.set_num_threads(1)
    cli.take_over_process()
    torch.manual_seed(0)
    print("| Sample rate | Utterance, s | Ours | torchaudio | Kaldi | Over the faster peer |")
    print("|--:|--:|--:|--:|--:|--:|")
    for rate, length in CASES:
        waveform, count = 0.1 * torch.randn(rate * length), TOTAL_SECONDS // length
        ours = seconds(Fbank(rate, BINS), waveform, count)
        peers = [torchaudio_seconds(waveform, rate, count), kaldi_seconds(waveform, rate, count)]
        speeds = [f"{TOTAL_SECONDS / spent:,.0f}" if spent else "absent" for spent in (ours, *peers)]
        ratio = f"{min(filter(None, peers)) / ours:.1f}" if any(peers) else ""
        print(f"| {rate} | {length} | {' | '.join(speeds)} | {ratio} |", flush=True)


if __name__ == "__main__":
    main()
