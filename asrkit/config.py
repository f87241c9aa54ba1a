"""Every setting, with its default. `None` means that the value is chosen to fit the data."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any


@dataclass
class DataConfig:
    corpus: str | None = None  # demo, an4, librispeech_mini, librispeech_100 or librispeech_960
    train: Any = None  # a path or a list of paths
    dev: Any = None  # the same; held out from the training set when absent
    test: Any = None  # a path, a list of paths or {name: path}; each is scored as its own set
    normalizer: str = "basic"  # or none


@dataclass
class FeatureConfig:
    sample_rate: int | None = None  # 8000 if no training recording has a higher rate, else 16000
    bins: int = 80


@dataclass
class TokenizerConfig:
    name: str = "char"  # char, bpe, unigram or phones
    vocab_size: int = 256  # an upper limit, for bpe and unigram
    lexicon: str | None = None  # for phones; by default the corpus's own


@dataclass
class ModelConfig:
    name: str = "blstmp"
    cell: str = "lstmp"  # or torch's lstm, gru or rnn
    backend: str = "auto"  # reference, cpu or cuda
    normalization: str = "utterance"  # or global, which needs no future audio
    frontend: str = "conv"  # or splice
    subsampling: int = 3
    channels: int = 32
    lookahead: int = 1  # output frames of future that the conv front end's last layer sees
    layers: int | None = None
    cell_dim: int | None = None
    output_dim: int | None = None  # half of cell_dim
    recurrent_dim: int | None = None  # half of output_dim
    bidirectional: bool = True
    residual: bool = True
    peepholes: bool = True
    delays: list[int] | None = None  # one for each layer; all 1 by default
    decay: float = 1.0


@dataclass
class PlaceConfig:
    granularity: str | None = None  # element, frame or sequence; the place is off without one
    p: float | None = None  # dropout.p by default


@dataclass
class GatesConfig(PlaceConfig):
    which: str = "ifo"
    coupled: bool = False


@dataclass
class DropoutConfig:
    name: str = "custom"
    p: float = 0.1  # the peak probability of dropping
    schedule: Any = "kaldi"  # constant, or Kaldi's points as a list: [0, 0@0.2, 1@0.5, 0]
    gates: GatesConfig = field(default_factory=GatesConfig)
    output: PlaceConfig = field(default_factory=PlaceConfig)
    recurrent: PlaceConfig = field(default_factory=PlaceConfig)


@dataclass
class AugmentConfig:
    name: str = "custom"
    speed: float = 0.0  # the largest relative change of tempo
    warp: float = 0.0  # the largest relative stretch of the frequency axis
    gain: float = 0.0  # the largest change of level, in decibels
    color: float = 0.0  # the largest smooth change of each normalised bin's scale and offset
    frequency_masks: int = 0
    frequency_width: int = 10  # in bins
    time_masks: float = 0.0  # for each second
    time_width: int = 10  # in frames
    consistency: float = 0.0  # above 0, each utterance is seen in two views, which are made to agree


@dataclass
class OptimConfig:
    name: str = "muon"  # muon (with AdamW on all but the matrices), adamw or rmsprop
    lr: float = 0.004
    muon_lr: float = 0.02
    weight_decay: float = 0.1
    warmup: float = 0.03  # the first fraction of training, in which the rate rises
    decay: float = 0.7  # the last fraction, in which it falls to zero
    clip: float = 2.0


@dataclass
class TrainerConfig:
    epochs: int | None = None
    batch_seconds: float | None = None  # padded speech in one pass of one rank
    accumulate: int = 1  # passes for each optimiser step
    average: float = 0.1  # the last fraction of epochs, whose weights are averaged
    init_from: str | None = None  # a trained model to fine-tune
    device: str = "auto"  # cpu or cuda
    precision: str = "auto"  # fp32 or bf16; auto is bf16 where the hardware has it
    threads: int | None = None


@dataclass
class LMConfig:
    name: str = "ngram"  # or none
    text: Any = None  # a path or a list of paths; the training transcripts by default
    arpa: str | None = None  # a path, or tgsmall or tgmed for LibriSpeech's official models
    order: int = 3
    prune: list[int] = field(default_factory=list)  # by order: drop n-grams seen this often or less


@dataclass
class DecoderConfig:
    name: str = "beam"  # or greedy, which skips the search
    beam: int = 100
    lm_weight: float | None = None  # tuned on dev
    word_bonus: float | None = None  # tuned on dev
    blank_penalty: float | None = None  # tuned on dev
    oov_penalty: float | None = None  # for a word outside the vocabulary; tuned on dev
    hotwords: list[str] = field(default_factory=list)
    hotword_bonus: float = 5.0


@dataclass
class Config:
    recipe: str = "demo"
    seed: int = 1
    run_dir: str | None = None
    corpus_dir: str = "corpora"
    stop_after: str = "report"  # or check, or train
    data: DataConfig = field(default_factory=DataConfig)
    features: FeatureConfig = field(default_factory=FeatureConfig)
    tokenizer: TokenizerConfig = field(default_factory=TokenizerConfig)
    model: ModelConfig = field(default_factory=ModelConfig)
    dropout: DropoutConfig = field(default_factory=DropoutConfig)
    augment: AugmentConfig = field(default_factory=AugmentConfig)
    optim: OptimConfig = field(default_factory=OptimConfig)
    trainer: TrainerConfig = field(default_factory=TrainerConfig)
    lm: LMConfig = field(default_factory=LMConfig)
    decoder: DecoderConfig = field(default_factory=DecoderConfig)


@dataclass
class NewDataConfig:
    test: Any = None  # as in DataConfig; the run's own sets by default


@dataclass
class DecodeConfig:
    """The settings of `asrkit.decode`. The decoder and the LM start as the run's own."""

    run_dir: str | None = None
    corpus_dir: str | None = None  # the run's own by default
    device: str = "auto"
    save: bool = False  # make this decoder and LM the ones in model/
    data: NewDataConfig = field(default_factory=NewDataConfig)
    lm: LMConfig = field(default_factory=LMConfig)
    decoder: DecoderConfig = field(default_factory=DecoderConfig)


PLACES = ("gates", "output", "recurrent")
DECODER_WEIGHTS = ("lm_weight", "word_bonus", "blank_penalty", "oov_penalty")
# Settings that say where or how fast a run happens, not what it computes.
INCIDENTAL_KEYS = ("run_dir", "corpus_dir", "stop_after", "trainer.threads", "trainer.device")


def as_paths(setting: Any) -> list[Path]:
    """The paths of a setting that takes none, one or a list."""
    values = setting if isinstance(setting, list | tuple) else [] if setting is None else [setting]
    return [Path(str(value)).expanduser() for value in values]


def flatten(settings: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    """Nested settings under their dotted keys, as an override spells them."""
    flat: dict[str, Any] = {}
    for key, value in settings.items():
        flat |= flatten(value, f"{prefix}{key}.") if isinstance(value, dict) else {f"{prefix}{key}": value}
    return flat
