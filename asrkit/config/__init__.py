"""The settings: their schema, their checks, what follows from them, and Hydra's side."""

from asrkit.config.schema import (
    AugmentConfig,
    Config,
    DataConfig,
    DecoderConfig,
    DropoutConfig,
    FeatureConfig,
    LMConfig,
    ModelConfig,
    OptimConfig,
    TokenizerConfig,
    TrainerConfig,
)

__all__ = [
    "AugmentConfig",
    "Config",
    "DataConfig",
    "DecoderConfig",
    "DropoutConfig",
    "FeatureConfig",
    "LMConfig",
    "ModelConfig",
    "OptimConfig",
    "TokenizerConfig",
    "TrainerConfig",
]
