"""An export runs in an environment that holds asrkit, the export's requirements, and nothing else."""

import json
import subprocess
import sysconfig
import venv
from importlib import metadata
from pathlib import Path

import pytest
import soundfile
from packaging.requirements import Requirement
from websockets.sync.client import connect

import asrkit
from asrkit.pipeline.exporting import export


def link(requirement, site):
    """Do what pip would, with the distributions that are at hand."""
    distribution = metadata.distribution(requirement.name)
    assert requirement.specifier.contains(distribution.version, prereleases=True)
    for name in {file.parts[0] for file in distribution.files} - {"..", "__pycache__"}:
        if not (site / name).exists():
            (site / name).symlink_to(distribution.locate_file(name))
    for each in map(Requirement, distribution.requires or ()):
        if not each.marker or each.marker.evaluate({"extra": ""}):
            link(each, site)


@pytest.mark.parametrize("extras", [True, False], ids=["all", "least"])
def test_an_export_needs_only_its_requirements(streaming_model, speak, tmp_path, monkeypatch, extras):
    monkeypatch.chdir(tmp_path)
    export(streaming_model, Path("out"))
    venv.create("env", symlinks=True)
    site = Path(sysconfig.get_path("purelib", "venv", {"base": str(tmp_path / "env")}))
    (site / "asrkit.pth").write_text(str(Path(asrkit.__file__).parents[1]))
    for line in Path("out/requirements.txt").read_text().splitlines():
        if (name := line.partition("#")[0].strip()) and (extras or "# only for" not in line):
            link(Requirement(name), site)
    assert not (site / "torch").exists()
    for name in "a.wav", "a.mp3":
        soundfile.write(name, speak(0.2, "ab", 0.2, "cab", 0.3)[0], 16000)

    def command(words):
        return ["env/bin/python", "-I", "-m", *f"asrkit.{words}".split()]

    def output(words):
        return subprocess.check_output(command(words), text=True)

    assert output("transcribe out a.wav --greedy --stream") == "ab cab\n"
    if not extras:
        for words, module in {
            "train": "hydra",
            "score a.txt b.txt": "rapidfuzz",
            f"transcribe {streaming_model} a.wav --greedy": "torch",
            "transcribe out a.wav": "numba",
            "transcribe out a.mp3 --greedy": "av",
        }.items():
            refused = subprocess.run(command(words), capture_output=True, text=True)
            assert refused.returncode == 1
            assert refused.stderr.startswith(f"error: this needs the Python module {module},")
        return
    assert output("transcribe out a.mp3") == "ab cab\n"
    for kind in "eaf", "textgrid":
        assert "cab" in output(f"transcribe out a.wav --greedy --format {kind}")
    with subprocess.Popen(command("serve out --port 0"), stdout=subprocess.PIPE, text=True) as server:
        try:
            with connect(server.stdout.readline().split()[-1], proxy=None) as client:
                client.send('{"config": {"sample_rate": 16000, "phrase_list": ["ab cab"]}}')
                client.send(soundfile.read("a.wav", dtype="int16")[0].tobytes())
                client.send('{"eof": 1}')
                assert "ab cab" in [json.loads(reply).get("text") for reply in client]
        finally:
            server.terminate()
