"""LibriSpeech and Mini LibriSpeech, with their lexicon and language models."""

from pathlib import Path

from asrkit.data.corpora.download import OPENSLR, Remote, download_folder
from asrkit.data.corpora.locating import download_dir, find, find_or_download, join_audio
from asrkit.data.utterance import Utterance
from asrkit.files import read_lines

LIBRISPEECH_PARTS = {
    part: (Remote(f"{OPENSLR}/{resource}/{part}.tar.gz", size, md5), utterances)
    for part, resource, utterances, size, md5 in [
        ("train-clean-5", 31, 1519, 332954390, "5df7d4e78065366204ca6845bb08f490"),
        ("dev-clean-2", 31, 1089, 126046265, "6d7ab67ac6a1d2c993d050e16d61080d"),
        ("dev-clean", 12, 2703, 337926286, "42e2234ba48799c1f50f24a7926300a1"),
        ("dev-other", 12, 2864, 314305928, "c8d0bcc9cca99d4f8b62fcc847357931"),
        ("test-clean", 12, 2620, 346663984, "32fa31d27d2e1cad72775fee3f4849a9"),
        ("test-other", 12, 2939, 328757843, "fb5a50374b501bb3bac4815ee91d3135"),
        ("train-clean-100", 12, 28539, 6387309499, "2a93770f6d5c6c964bc36631d331a522"),
        ("train-clean-360", 12, 104014, 23049477885, "c0e676e450a7ff2f54aeade5171606fa"),
        ("train-other-500", 12, 148688, 30593501606, "d1a0fd59409feb2c614ce4d30c387708"),
    ]
}
_HELD_OUT = {"dev": ["dev-clean", "dev-other"], "test-clean": ["test-clean"], "test-other": ["test-other"]}
LIBRISPEECH_SETS = {
    "librispeech_mini": {"train": ["train-clean-5"], "test": ["dev-clean-2"]},
    "librispeech_100": {"train": ["train-clean-100"], **_HELD_OUT},
    "librispeech_960": {"train": ["train-clean-100", "train-clean-360", "train-other-500"], **_HELD_OUT},
}
LIBRISPEECH_LEXICON = Remote(f"{OPENSLR}/11/librispeech-lexicon.txt", 5627653)
CMUDICT = Remote(
    "https://raw.githubusercontent.com/cmusphinx/cmudict/0f8072f814306c5ee4fbf992ed853601b12c01f9/cmudict.dict",
    3618488,
    "5837aa6e49fd070d482b8ca0525f28ef",
)
LIBRISPEECH_LMS = {
    "tgsmall": Remote(f"{OPENSLR}/11/3-gram.pruned.3e-7.arpa.gz", 13654242),
    "tgmed": Remote(f"{OPENSLR}/11/3-gram.pruned.1e-7.arpa.gz", 34094057),
}


def load(name: str, corpus_dir: Path) -> dict[str, list[Utterance]]:
    return {
        split: [utterance for part in parts for utterance in _read_part(part, corpus_dir)]
        for split, parts in LIBRISPEECH_SETS[name].items()
    }


def lexicon(corpus_dir: Path) -> Path:
    return find_or_download(LIBRISPEECH_LEXICON, corpus_dir)


def cmudict(corpus_dir: Path) -> Path:
    return find_or_download(CMUDICT, corpus_dir)


def lm(name: str, corpus_dir: Path) -> Path:
    return find_or_download(LIBRISPEECH_LMS[name], corpus_dir)


def _read_part(part: str, corpus_dir: Path) -> list[Utterance]:
    remote, count = LIBRISPEECH_PARTS[part]
    folder = find(f"{part}/", corpus_dir)
    if folder is None:
        top = download_dir(remote, corpus_dir)
        folder = (top if top.name == "LibriSpeech" else top / "LibriSpeech") / part
        download_folder(remote, top / remote.name, f"LibriSpeech/{part}", folder)
    rows = []
    for path in folder.glob("*/*/[!.]*.trans.txt"):
        for line in filter(str.strip, read_lines(path)):
            name, *words = line.split()
            rows.append((name, " ".join(words), name.partition("-")[0]))
    return join_audio(rows, folder, count)
