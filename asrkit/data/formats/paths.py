"""The one way to find the recordings that a manifest names, by a path or by an id."""

import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from urllib.parse import unquote

from asrkit.audio.reading import AUDIO_SUFFIXES, LOSSLESS_SUFFIXES, sort_files
from asrkit.data.formats.records import Reading
from asrkit.data.utterance import Utterance

AUDIO_FOLDERS = ("clips", "audios", "audio", "wavs", "wav")
# A folder of text that corpora keep beside their folder of audio.
TEXT_FOLDER = re.compile(r"(?i)(trans|annot|label|sub|meta|filelist|textgrid).*|te?xts?|etc|doc|stm|eaf|elan")
# The start of a path that may be another machine's: a root, a drive, or SpeechBrain's $data_root.
FOREIGN = re.compile(r"(?:(?P<drive>[A-Za-z]):|\$\w+|\$?\{\w+\})?/")
MAX_DEPTH = 30  # folders at the end of such a path that are looked for here


class Finder:
    def __init__(self, manifest: Path, reading: Reading) -> None:
        self.manifest, self.folder, self.reading = manifest, manifest.parent, reading
        self._list, self._is_folder = reading.remembering(_list), reading.remembering(os.path.isdir)

    def place(self, utterances: list[Utterance]) -> list[Utterance]:
        """The utterances with paths for their recordings' names."""
        paths = self.locate(utterance.audio for utterance in utterances)
        return [
            u if (path := paths[u.audio]) == u.audio else Utterance(u.id, path, *u[2:]) for u in utterances
        ]

    def locate(self, names: Iterable[str]) -> dict[str, str]:
        """A path for every name. That of a missing file is where it was first looked for."""
        paths = dict.fromkeys(names, "")
        paths |= self.find(paths)
        for name in [name for name, path in paths.items() if not path]:
            paths[name] = path if FOREIGN.match(path := _spelt(name)) else f"{self.folder}/{path}"
        return paths

    def find(self, names: Iterable[str]) -> dict[str, str]:
        """The paths of those that exist. Names in one folder are all found in one folder."""
        groups: dict[str, dict[str, str]] = defaultdict(dict)
        for name in names:
            folder, slash, file = _spelt(name).rpartition("/")
            groups[folder + slash][name] = file
        found: dict[str, str] = {}
        for folder, files in groups.items():
            paths = self._in_one_place(folder, files)
            are_ids = not any(file[file.rfind(".") :].lower() in AUDIO_SUFFIXES for file in files.values())
            if not FOREIGN.match(folder) and (are_ids or not (paths or folder)):
                deeper = {n: p for n in files if n not in paths and (p := self._by_id(folder, files[n]))}
                if are_ids:
                    paths |= deeper
                elif len(deeper) == len(files):  # a few could be other recordings with those names
                    paths = deeper
                    self._note("its recordings are found in the folders below it")
            found |= paths
        return found

    def beside(self, stem: str) -> Path | None:
        """The recording of this name in the manifest's own folder."""
        there = self._list(f"{self.folder}/")[0]
        names = (there.get(stem + suffix) or there.get(fold(stem) + suffix) for suffix in AUDIO_SUFFIXES)
        copies = [self.folder / name for name in names if name]
        return best_copy(copies) if copies else None

    def _in_one_place(self, folder: str, files: dict[str, str]) -> dict[str, str]:
        best: dict[str, str] = {}
        note = ""
        for candidate, remark in self._candidates(folder):
            if (place := self._respelt(candidate)) is None or not (there := self._list(place)[0]):
                continue
            spellings = ((name, there.get(file) or there.get(fold(file))) for name, file in files.items())
            if len(paths := {name: place + real for name, real in spellings if real}) > len(best):
                best, note = paths, remark
            if 2 * len(best) > len(files) or (not folder and "." not in next(iter(files))):
                break
        self._note(note)
        return best

    def _note(self, note: str) -> None:
        if note and self.manifest not in self.reading.notes[note][-1:]:
            self.reading.notes[note].append(self.manifest)

    def _candidates(self, folder: str) -> Iterator[tuple[str, str]]:
        """Where a folder that the manifest names could be, the likeliest first, and what to say if it is."""
        near = [self.folder, *(self.folder / name for name in AUDIO_FOLDERS)]
        if not (root := FOREIGN.match(folder)):
            yield from ((f"{base}/{folder}", "") for base in near)
            far = [Path.cwd(), *self.folder.parents]
            yield from ((f"{base}/{folder}", f"paths are taken from {base}") for base in far)
            return
        inner = folder[root.end() :]
        if root["drive"] or root[0] == "/":
            yield f"/mnt/{root['drive'].lower()}/{inner}" if root["drive"] else folder, ""  # as in WSL
        parts = inner.split("/")[-MAX_DEPTH:]
        for ending in ("/".join(parts[first:]) for first in range(len(parts))):
            for base in [self.folder, self.folder.parent] if ending else near:
                yield f"{base}/{ending}", f"paths that do not exist are found, by how they end, in {base}"

    def _respelt(self, folder: str) -> str | None:
        """A folder as this file system spells it. Windows and macOS disregard case and Unicode's forms."""
        if self._is_folder(folder):
            return folder
        place = "/"
        for part in filter(None, folder.split("/")):
            if not self._is_folder(place + part) and not (part := self._list(place)[1].get(fold(part), "")):
                return None
            place += f"{part}/"
        return place

    def _by_id(self, folder: str, name: str) -> str | None:
        parent = folder[:-1].rpartition("/")[2]
        index = self.reading.remembering(_index)(self.folder)
        paths = index.get(fold(f"{parent}/{name}")) or index.get(fold(name), [])
        paths = [path for path in paths if not folder or folder.split("/")[0] in (".", *path.parts)]
        paths = [path for path in paths if path.parent == self.folder / folder] or paths
        paths = [path for path in paths if f"{path.parent}/".endswith(f"/{folder}")] or paths
        paths = [path for path in paths if name in (path.stem, path.name)] or paths
        if len({path.parent for path in paths}) > 1:
            fault = f"{self.manifest}: {name} could be {paths[0]} or {paths[-1]}; give its path"
            self.reading.faults.append(fault)
        return str(best_copy(paths)) if paths else None


def best_copy(copies: Iterable[Path]) -> Path:
    """Of one recording in several formats, a lossless one if there is one."""
    return min(copies, key=lambda path: (path.suffix.lower() not in LOSSLESS_SUFFIXES, path))


def fold(name: str) -> str:
    return unicodedata.normalize("NFC", name).lower()


def _spelt(name: str) -> str:
    """With the slashes and the home folder of this machine."""
    if name.startswith("file:/"):
        name = re.sub(
            r"^file:(//(localhost)?)?(/(?=[A-Za-z]:))?", "", unquote(name, errors="surrogateescape")
        )
    name = name.replace("\\", "/")
    return f"{Path.home()}{name[1:]}" if name.startswith("~/") else name


def _list(folder: str) -> tuple[dict[str, str], dict[str, str]]:
    """The names of a folder's files and of its folders, each under itself and under its folded form."""
    kinds: tuple[list[str], list[str]] = [], []
    with suppress(OSError, ValueError), os.scandir(folder) as entries:
        for entry in entries:
            kinds[entry.is_dir()].append(entry.name)
    files, folders = (
        {fold(name): name for name in names} | {name: name for name in names} for names in kinds
    )
    return files, folders


def _index(folder: Path) -> dict[str, list[Path]]:
    """The recordings in and below a folder, by name, by stem, and by folder and stem."""
    audio = sort_files(folder)[0]
    if not audio and TEXT_FOLDER.fullmatch(folder.name):
        audio = sort_files(folder.parent)[0]
    index = defaultdict(list)
    for path in audio:
        for name in {fold(path.stem), fold(path.name), fold(f"{path.parent.name}/{path.stem}")}:
            index[name].append(path)
    return index
