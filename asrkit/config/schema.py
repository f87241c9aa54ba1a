"""Every setting, with its default, meaning and range. `None` means that the value is chosen to fit the data.

A key that is added with a default that changes results also gets `before=`, which stored runs then read as.
"""

import math
from dataclasses import dataclass, replace
from typing import Any

from asrkit.config.keys import key, section
from asrkit.text.normalizer import DEFAULT_NORMALIZER, NORMALIZERS, text_rules

POSITIVE, FROM_ZERO, CHANCE, SHARE = "(0, inf)", "[0, inf)", "[0, 1)", "[0, 1]"
WEIGHT = "[-100, 100]"
GRANULARITIES, GATES = ("element", "frame", "sequence"), "ifo"
DEVICES, BACKENDS = ("auto", "cpu", "cuda"), ("auto", "reference", "cpu", "cuda")
TARGET, SOURCE = "_target_", "_source_"  # in model.layer: the class, and a checksum of its file
HUB = "hf:"  # before the name of a Hugging Face model
PRESET = "The preset's name. Choose a preset as GROUP=NAME; this key only records it"


@dataclass
class DataConfig:
    corpus: str | None = key(None, "A built-in corpus; the recipe sets it")
    train: Any = key(None, "The training data: a path or a list of paths", path=True)
    dev: Any = key(None, "The data to tune on. Without it, some is held out from training", path=True)
    test: Any = key(None, "The data to score: a path, or a list or {name: path} for several sets", path=True)
    hours: float | None = key(
        None, "Train on only this much speech, which is the same for every seed", within=POSITIVE
    )
    unlabeled: Any = key(None, "Recordings without transcripts, or folders of them, to learn from", path=True)
    rounds: int = key(
        4, "How many times those recordings are labelled", within="[1, 100]", needs=lambda own: own.unlabeled
    )
    normalizer: str = key(DEFAULT_NORMALIZER, "How text is cleaned", choices=NORMALIZERS)
    language: str | None = key(None, "A code such as en or tr, for letter case and for spelling out numbers")
    columns: Any = key(None, "Names a table's columns, as in {audio: File, text: Words}")
    transcript_suffix: str | None = key(None, "The ending of the transcript files, if not .txt or .lab")
    tiers: Any = key(None, "The tiers of annotation files that hold the speech: a name or a list")

    @property
    def text_rules(self) -> str:
        """The normaliser with its language, as `normalize` takes it and a model stores it."""
        return text_rules(self.normalizer, self.language)


@dataclass
class FeatureConfig:
    sample_rate: int | None = key(
        None, "In Hz: 8000 if no recording has more, else 16000", within="[4000, 96000]"
    )
    bins: int = key(80, "Mel bins", within="[8, 256]")
    silence: str = key(
        "trim",
        "Whether a model that subtracts each utterance's mean has long silence taken out first",
        choices=("trim", "trim_in_recognition", "keep"),
        before="trim_in_recognition",
    )


@dataclass
class TokenizerConfig:
    name: str = key("char", "What the model outputs", choices=("char", "bpe", "unigram", "phones"))
    vocab_size: int = key(
        256,
        "The largest number of word pieces",
        within=POSITIVE,
        needs=lambda own: own.name not in ("char", "phones"),
    )
    lexicon: str | None = key(
        None,
        "Pronunciations: a file or cmudict; the corpus's own by default",
        path=True,
        public=("cmudict",),
        needs=lambda own: own.name == "phones",
    )
    word_start: str = key(
        "merged",
        "Whether a word's start is part of its first character or phone, or is a unit of its own",
        choices=("merged", "separate"),
        before="separate",
        needs=lambda own: own.name in ("char", "phones"),
    )


def _projects(model: "ModelConfig") -> bool:
    return model.cell == "lstmp"


def is_lstmp(model: "ModelConfig") -> bool:
    return model.cell == "lstmp" and not model.layer


def _convolves(model: "ModelConfig") -> bool:
    return model.frontend == "conv"


@dataclass
class ModelConfig:
    name: str = key("blstmp", PRESET)
    cell: str = key("lstmp", "Our layer, or one of torch's", choices=("lstmp", "lstm", "gru", "rnn"))
    layer: dict[str, Any] = key({}, "Your own layer: its class as _target_, and its arguments")
    loss: str = key(
        "crf", "crf adds a CTC-CRF output to the plain CTC one", choices=("crf", "ctc"), before="ctc"
    )
    backend: str = key("auto", "The kernels; reference is plain torch", choices=BACKENDS)
    normalization: str = key(
        "utterance", "Whose mean is subtracted; global needs no future audio", choices=("utterance", "global")
    )
    frontend: str = key("conv", "What lowers the frame rate", choices=("conv", "splice"))
    subsampling: int = key(3, "Feature frames for each output frame", within=POSITIVE)
    channels: int = key(32, "Channels of the convolutions", within=POSITIVE, needs=_convolves)
    lookahead: int = key(
        1, "Future output frames that the front end sees", within=FROM_ZERO, needs=_convolves
    )
    layers: int | None = key(None, "Recurrent layers", within=POSITIVE)
    cell_dim: int | None = key(None, "Cells in each direction of a layer", within=POSITIVE)
    output_dim: int | None = key(
        None, "The size of the projection; half of cell_dim by default", within=POSITIVE, needs=_projects
    )
    recurrent_dim: int | None = key(
        None,
        "How many of those outputs are fed back; half of them by default",
        within=POSITIVE,
        needs=_projects,
    )
    bidirectional: bool = key(True, "Whether layers also run backward in time")
    residual: bool = key(True, "Whether each layer has a layer norm and a skip connection")
    peepholes: bool = key(True, "Whether the gates see the cell", needs=is_lstmp)
    delays: list[int] | None = key(
        None, "How many frames back each layer looks; 1 by default", within=POSITIVE
    )
    decay: float = key(1.0, "A factor on the state at each step", within=SHARE)

    @property
    def outputs(self) -> int:
        """How many scores each token gets in a frame: plain CTC's, and then the CRF's."""
        return 1 + (self.loss == "crf")

    @property
    def streams(self) -> bool:
        skips_frames = (
            self.frontend == "splice" and self.subsampling > 5
        )  # a stream's buffer could not follow
        return is_lstmp(self) and self.normalization == "global" and not (self.bidirectional or skips_frames)

    @property
    def dropout_places(self) -> tuple[str, ...]:
        return PLACES if is_lstmp(self) else ("output",)


def _is_on(place: "PlaceConfig") -> bool:
    return place.granularity is not None


@dataclass
class PlaceConfig:
    granularity: str | None = key(
        None, "What is dropped at a time; null drops nothing here", choices=GRANULARITIES
    )
    p: float | None = key(None, "The peak rate here; dropout.p by default", within=CHANCE, needs=_is_on)


@dataclass
class GatesConfig(PlaceConfig):
    which: str = key(GATES, "The gates to drop, by their letters", needs=_is_on)
    coupled: bool = key(False, "Never drop the input and forget gates together", needs=_is_on)


@dataclass
class DropoutConfig:
    name: str = key("custom", PRESET)
    p: float = key(
        0.1, "The peak chance of dropping", within=CHANCE, needs=lambda own: own.peaks and not own.rates
    )
    schedule: Any = key(
        "kaldi",
        "How the rate changes in training: kaldi, constant, or points as in [0,0@0.2,1@0.5,0]",
        needs=lambda own: own.peaks,
    )
    layers: list[int] | None = key(
        None,
        "The layers with dropout, counted from 1; all by default",
        within=POSITIVE,
        needs=lambda own: own.peaks,
    )
    rates: list[float] | None = key(
        None,
        "For each of those layers, a rate in place of dropout.p",
        within=CHANCE,
        needs=lambda own: own.peaks,
    )
    gates: GatesConfig = section(GatesConfig)
    output: PlaceConfig = section(PlaceConfig)
    recurrent: PlaceConfig = section(PlaceConfig)

    @property
    def peaks(self) -> dict[str, float]:
        """The peak chance of dropping at each place that is switched on."""
        places = {name: getattr(self, name) for name in PLACES}
        p = max(self.rates or [self.p])
        return {name: p if at.p is None else at.p for name, at in places.items() if _is_on(at)}

    def of_layer(self, number: int) -> "DropoutConfig":
        """The dropout of one layer, counted from 1."""
        if self.layers is not None and number not in self.layers:
            return DropoutConfig()
        position = self.layers.index(number) if self.layers else number - 1
        return replace(self, rates=self.rates and [self.rates[position]])


PLACES = ("gates", "output", "recurrent")


@dataclass
class AugmentConfig:
    name: str = key("custom", PRESET)
    speed: float = key(0.0, "The largest relative change of tempo", within=CHANCE)
    warp: float = key(0.0, "The largest relative stretch of the frequency axis", within=CHANCE)
    gain: float = key(0.0, "The largest change of level, in decibels", within=FROM_ZERO)
    color: float = key(0.0, "The largest smooth change of each bin's scale and offset", within=FROM_ZERO)
    frequency_masks: int = key(0, "How many frequency bands are masked", within=FROM_ZERO)
    frequency_width: int = key(
        10, "The widest such band, in bins", within=FROM_ZERO, needs=lambda own: own.frequency_masks
    )
    time_masks: float = key(0.0, "How many stretches of time are masked in each second", within=FROM_ZERO)
    time_width: int = key(
        10, "The longest such stretch, in frames", within=FROM_ZERO, needs=lambda own: own.time_masks
    )
    unmasked: float = key(0.0, "The last fraction of training, which has no masks", within=SHARE)
    consistency: float = key(0.0, "Above 0, two views of each utterance learn to agree", within=FROM_ZERO)
    noisy: float = key(0.0, "The chance of added noise or babble", within=SHARE)
    reverb: float = key(0.0, "The chance of a room's reverberation", within=SHARE)
    band: float = key(0.0, "The chance of a narrow band, such as a telephone's", within=SHARE)
    codec: float = key(0.0, "The chance of a lossy codec's distortion", within=SHARE)
    clipping: float = key(0.0, "The chance of clipping", within=SHARE)
    edges: float = key(0.0, "The chance, at each end, of up to a second more without speech", within=SHARE)
    speechless: float = key(
        0.0, "The chance that a sound without words takes an utterance's place", within=CHANCE
    )
    noise: Any = key(
        None,
        "Your own recordings of noise: a folder or a list",
        path=True,
        needs=lambda own: own.noisy or own.edges or own.speechless,
    )
    rooms: Any = key(
        None, "Your own impulse responses: a folder or a list", path=True, needs=lambda own: own.reverb
    )

    @property
    def has_acoustics(self) -> bool:
        return any(
            (self.noisy, self.reverb, self.band, self.codec, self.clipping, self.edges, self.speechless)
        )


@dataclass
class OptimConfig:
    name: str = key("muon", "Muon leaves all but the matrices to AdamW", choices=("muon", "adamw", "rmsprop"))
    lr: float = key(0.004, "The learning rate", within=POSITIVE)
    muon_lr: float = key(0.02, "Muon's learning rate", within=POSITIVE, needs=lambda own: own.name == "muon")
    weight_decay: float = key(0.1, "Decoupled weight decay", within=FROM_ZERO)
    max_norm: float | None = key(
        1.6,
        "The mean length past which the rows of Muon's matrices do not grow; null sets no limit",
        within=POSITIVE,
        before=None,
        needs=lambda own: own.name == "muon",
    )
    warmup: float = key(0.03, "The first fraction of training, in which the rate rises", within=SHARE)
    decay: float = key(0.7, "The last fraction, in which it falls to zero", within=SHARE)
    clip: float = key(2.0, "The largest norm of the gradient", within=POSITIVE)


@dataclass
class TrainerConfig:
    epochs: int | None = key(None, "Passes over the training set", within=POSITIVE)
    batch_seconds: float | None = key(
        None, "Seconds of speech, with padding, in one process's batch", within=POSITIVE
    )
    accumulate: int = key(1, "Batches for each step", within=POSITIVE)
    average: float = key(0.1, "The last fraction of epochs, whose weights are averaged", within=SHARE)
    init_from: str | None = key(None, "A trained model to fine-tune", path=True)
    device: str = key("auto", "auto takes a GPU if there is one", choices=DEVICES, incidental=True)
    precision: str = key("auto", "auto is bf16 where the hardware has it", choices=("auto", "fp32", "bf16"))
    threads: int | None = key(
        None, "CPU threads; one for each core by default", within=POSITIVE, incidental=True
    )

    @property
    def first_averaged_epoch(self) -> int:
        """Counted from 0."""
        assert self.epochs
        return self.epochs - max(math.ceil(self.average * self.epochs), 1)


def _is_estimated(lm: "LMConfig") -> bool:
    return lm.name != "none" and not lm.arpa


@dataclass
class LMConfig:
    name: str = key("ngram", "The kind of language model", choices=("ngram", "none"))
    text: Any = key(
        None,
        "Text for the LM, besides the training transcripts: a path, gutenberg, or a list of them",
        path=True,
        public=("gutenberg",),
        needs=_is_estimated,
    )
    arpa: str | None = key(
        None,
        "An ARPA file, or tgsmall, tgmed or thchs30",
        path=True,
        public=("tgsmall", "tgmed", "thchs30"),
        needs=lambda own: own.name != "none",
    )
    transcript_weight: float | None = key(
        None,
        "The transcripts' share in the mix with lm.text; tuned on dev",
        within=SHARE,
        before=0.0,
        needs=lambda own: _is_estimated(own) and own.text,
    )
    vocabulary: int | None = key(
        None, "Keep only this many of the commonest words", within=POSITIVE, needs=_is_estimated
    )
    order: int = key(3, "The longest n-grams", within="[1, 5]", needs=_is_estimated)
    prune: list[int] = key(
        [], "For each order, drop n-grams seen this often or less", within=FROM_ZERO, needs=_is_estimated
    )
    neural: str | None = key(
        None,
        "An LM for a second pass: lstmp, which is trained on the same text, or hf:NAME",
        needs=lambda own: own.name != "none",
    )
    neural_tokens: int = key(
        40_000_000,
        "The most word pieces that lstmp trains on, which also sets its size",
        within="[1, 1e10]",
        needs=lambda own: own.name != "none" and own.neural == "lstmp",
    )


def _searches(decoder: "DecoderConfig") -> bool:
    return decoder.name == "beam"


@dataclass
class DecoderConfig:
    name: str = key("beam", "greedy skips the search and the LM", choices=("beam", "greedy"))
    beam: int = key(100, "Prefixes kept after each frame", within="[1, 100000]", needs=_searches)
    lm_weight: float | None = key(
        None, "The weight of the LM; tuned on dev", within="[0, 100]", needs=_searches
    )
    word_bonus: float | None = key(None, "Added for each word; tuned on dev", within=WEIGHT, needs=_searches)
    blank_penalty: float | None = key(
        None, "Subtracted for each blank frame; tuned on dev", within=WEIGHT, needs=_searches
    )
    oov_penalty: float | None = key(
        None, "Subtracted for each word outside the LM; tuned on dev", within=WEIGHT, needs=_searches
    )
    neural_weight: float | None = key(
        None, "The share of lm_weight that goes to lm.neural; tuned on dev", within=SHARE, needs=_searches
    )
    adapt: bool = key(
        False, "Adapt the model to each speaker of a scored set, without transcripts", needs=_searches
    )
    hotwords: list[str] = key([], "Words to favour", needs=_searches)
    hotword_bonus: float = key(5.0, "Added for each of those words", within=WEIGHT, needs=_searches)
    calibration: Any = key(None, "The weights behind word confidences; fitted on dev", incidental=True)
    output: str | None = key(
        None,
        "Which of a CRF model's two outputs is searched; chosen on dev",
        choices=("crf", "ctc"),
        needs=_searches,
    )
    silence_margin: float | None = key(
        None,
        "Words that beat silence by less than this are dropped; fitted on dev",
        within=WEIGHT,
        needs=_searches,
    )


DECODER_WEIGHTS = ("lm_weight", "word_bonus", "blank_penalty", "oov_penalty")


@dataclass
class ReportConfig:
    audio: str = key(
        "link",
        "embed puts a few recordings into the page",
        choices=("link", "embed", "none"),
        incidental=True,
    )


@dataclass
class Config:
    recipe: str = key("demo", PRESET)
    label: str | None = key(None, "A name for these settings in a comparison")
    seed: int = key(1, "Seeds the weights, batches, augmentation and dropout", within=FROM_ZERO)
    run_dir: str | None = key(
        None, "The run's folder; by default exp/RECIPE/ and a name made of the overrides", incidental=True
    )
    corpus_dir: str = key("corpora", "Where built-in corpora are kept", path=True, incidental=True)
    stop_after: str = key(
        "report", "The last stage to run", choices=("check", "train", "report"), incidental=True
    )
    data: DataConfig = section(DataConfig)
    features: FeatureConfig = section(FeatureConfig)
    tokenizer: TokenizerConfig = section(TokenizerConfig)
    model: ModelConfig = section(ModelConfig)
    dropout: DropoutConfig = section(DropoutConfig)
    augment: AugmentConfig = section(AugmentConfig)
    optim: OptimConfig = section(OptimConfig)
    trainer: TrainerConfig = section(TrainerConfig)
    lm: LMConfig = section(LMConfig)
    decoder: DecoderConfig = section(DecoderConfig)
    report: ReportConfig = section(ReportConfig)


def heard_features(features: FeatureConfig, model: ModelConfig) -> FeatureConfig:
    """Silence shifts only an utterance's own mean. A model with stored statistics hears all of the audio."""
    return features if model.normalization == "utterance" else replace(features, silence="keep")


@dataclass
class NewDataConfig:
    test: Any = key(None, "Other data to score; the run's own sets by default", path=True)
    columns: Any = key(None, "As in training")
    transcript_suffix: str | None = key(None, "As in training")
    tiers: Any = key(None, "As in training")


@dataclass
class DecodeConfig:
    """The settings of `asrkit.decode`. The decoder and the LM start as the model's own."""

    run_dir: str | None = key(None, "A trained run")
    corpus_dir: str | None = key(None, "The run's own by default")
    device: str = key("auto", "As in training", choices=DEVICES)
    save: bool = key(False, "Make this decoder and LM the ones in model/")
    data: NewDataConfig = section(NewDataConfig)
    lm: LMConfig = section(LMConfig)
    decoder: DecoderConfig = section(DecoderConfig)
    report: ReportConfig = section(ReportConfig)
