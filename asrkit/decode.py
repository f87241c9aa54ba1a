"""Decode a finished run again, on other data or with another decoder or LM.

  python -m asrkit.decode run_dir=DIR data.test=PATH      score other data, as a new set
  python -m asrkit.decode run_dir=DIR decoder.beam=1000   another decoder, as new rows
  python -m asrkit.decode run_dir=DIR lm.text=FILE lm.order=4 save=true

Any key of the groups `decoder` and `lm` can be set; weights that are not set are tuned on dev when the LM
changes. save=true makes the result the model's own. corpus_dir and device are as in training.
"""

import argparse
from dataclasses import replace
from pathlib import Path
from typing import Any

from hydra.core.config_store import ConfigStore

from asrkit import cli
from asrkit.config import DECODER_WEIGHTS, Config, DecodeConfig
from asrkit.errors import UserError
from asrkit.model_folder import ModelInfo, find_model
from asrkit.overrides import compose_config, name_after, quote_paths, to_typed
from asrkit.run_folder import read_settings
from asrkit.validation import validate


def main() -> None:
    parser = argparse.ArgumentParser(
        "asrkit.decode", description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("overrides", nargs="*", metavar="key=value")
    overrides = quote_paths(parser.parse_args().overrides)
    with cli.command():
        given = _compose(DecodeConfig(), overrides)
        if not given.run_dir:
            raise UserError("name the finished run with run_dir=DIR")
        run_dir = Path(given.run_dir).expanduser()
        run = to_typed(Config, read_settings(run_dir))
        # The search is the saved model's; decode_again fills in its tuned weights, unless the LM changes.
        untuned: dict[str, Any] = dict.fromkeys(DECODER_WEIGHTS)
        run.decoder = replace(ModelInfo.load(find_model(run_dir)).decoder, **untuned)
        # A new source of the LM replaces the run's own.
        lm = replace(run.lm, name="ngram", text=None, arpa=None) if given.lm.text or given.lm.arpa else run.lm
        request = _compose(DecodeConfig(lm=lm, decoder=run.decoder), overrides)
        config = replace(run, lm=request.lm, decoder=request.decoder, run_dir=str(run_dir))
        config.corpus_dir, config.trainer.device = request.corpus_dir or run.corpus_dir, request.device
        validate(config)
        changes = [override for override in overrides if override.lstrip("+").startswith(("lm", "decoder"))]

        from asrkit.decode_stage import decode_again

        label = f"beam_{name_after(changes)}" if changes else "beam"
        new_lm = any(change.lstrip("+").startswith("lm") for change in changes)
        decode_again(config, label, request.data.test, new_lm, request.save)


def _compose(base: DecodeConfig, overrides: list[str]) -> DecodeConfig:
    ConfigStore.instance().store("run", base)
    return to_typed(DecodeConfig, compose_config("decode", overrides))


if __name__ == "__main__":
    main()
