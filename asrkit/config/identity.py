"""Which settings make one run differ from another."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from asrkit.config.keys import as_paths, map_paths, settings_of
from asrkit.config.schema import PLACES, PRESET, Config
from asrkit.config.sizes import projection_sizes

SEARCH = ("lm.", "decoder.")  # they decide how a trained model's outputs become words
INCIDENTAL_KEYS = {setting.name for setting in settings_of(Config()) if setting.rule.incidental}
PRESET_KEYS = {setting.name for setting in settings_of(Config()) if setting.rule.help == PRESET}
PATH_KEYS = {setting.name for setting in settings_of(Config()) if setting.rule.path}
PUBLIC_FILES = {setting.name: setting.rule.public for setting in settings_of(Config())}


def own_paths(key: str, value: Any) -> list[Path]:
    """The user's own files in a setting, without the public ones that it names."""
    return as_paths([each for each in (value if isinstance(value, list) else [value]) if _is_own(key, each)])


def map_own_paths(change: Callable[[str], str], key: str, value: Any) -> Any:
    return map_paths(lambda path: change(path) if _is_own(key, path) else path, value)


def _is_own(key: str, path: Any) -> bool:
    return bool(path) and path not in PUBLIC_FILES[key]


def effective_settings(config: Config) -> dict[str, Any]:
    """The settings that bear on a result, less those that only repeat what another one implies."""
    model, dropout = config.model, config.dropout
    implied: dict[str, Any] = {f"dropout.{place}.p": dropout.p for place in PLACES if not dropout.rates}
    if model.cell_dim:
        implied["model.output_dim"] = projection_sizes(model.cell_dim)[0]
        implied["model.recurrent_dim"] = projection_sizes(model.cell_dim, model.output_dim)[1]
    return {
        setting.name: setting.value
        for setting in settings_of(config)
        if setting.effective
        and not setting.rule.incidental
        and setting.value not in (None, {}, implied.get(setting.name))
        and not (setting.name.startswith("lm.") and config.decoder.name == "greedy")
    }


def training_settings(config: Config) -> dict[str, Any]:
    """What the weights depend on, besides the content of the files that training reads."""
    ignored = (
        PRESET_KEYS | PATH_KEYS | {"data.corpus", "data.columns", "data.transcript_suffix", "data.tiers"}
    )
    settings = effective_settings(config)
    searches = bool(config.data.unlabeled)  # the LM and the decoder then write some of the transcripts
    return {
        name: value
        for name, value in settings.items()
        if name not in ignored and (searches or not name.startswith(SEARCH))
    }
