"""What the user left open: sizes to fit the amount of speech, and dropout to fit the layer."""

import logging
from dataclasses import replace

import numpy as np

from asrkit.config.schema import Config

log = logging.getLogger(__name__)

# Hours of speech, then layers, cell size, seconds in a batch and epochs; interpolated in log hours.
SIZES = np.array(
    [
        [0.05, 3, 128, 10, 150],
        [0.3, 3, 128, 25, 75],
        [0.7, 3, 128, 40, 60],
        [5, 4, 256, 160, 40],
        [100, 6, 512, 400, 40],
        [1000, 6, 1024, 600, 15],
    ]
)
# A cell size, relative to the LSTMP's, that gives each baseline about as many parameters.
BASELINE_WIDTHS = {"lstm": 0.68, "gru": 0.78, "rnn": 1.35}
ONE_DIRECTION_WIDTH = 1.75


def projection_sizes(cells: int, output: int | None = None, recurrent: int | None = None) -> tuple[int, int]:
    """An LSTMP's output and recurrent size. Each is half of the size before it, unless it is given."""
    output = max(cells // 2, 1) if output is None else output
    return output, max(output // 2, 1) if recurrent is None else recurrent


def fit_dropout(config: Config) -> Config:
    """`config` with `dropout=auto` replaced by the preset that it stands for."""
    dropout = config.dropout
    if dropout.name != "auto":
        return config
    if "gates" in config.model.dropout_places:
        return replace(config, dropout=replace(dropout, name="per_frame"))
    gates = replace(dropout.gates, granularity=None)
    output = replace(dropout.output, granularity=dropout.output.granularity or "element")
    return replace(config, dropout=replace(dropout, name="per_element", gates=gates, output=output))


def fit_sizes(config: Config, hours: float) -> Config:
    """`config` with every size that the user left open filled in."""
    layers, cell, seconds, epochs = (
        float(np.interp(np.log(hours), np.log(SIZES[:, 0]), column)) for column in SIZES.T[1:]
    )
    model, trainer = config.model, config.trainer
    cell = 64 * round(cell / 64) * BASELINE_WIDTHS.get(model.cell, 1)
    fitted = 8 * round(cell / 8) if model.bidirectional else 64 * round(cell * ONE_DIRECTION_WIDTH / 64)
    cell_dim = model.cell_dim or fitted
    output_dim = model.output_dim if model.cell == "lstmp" else cell_dim
    output_dim, recurrent_dim = projection_sizes(cell_dim, output_dim, model.recurrent_dim)
    model = replace(
        model,
        layers=model.layers or (len(model.delays) if model.delays else round(layers)),
        cell_dim=cell_dim,
        output_dim=output_dim,
        recurrent_dim=recurrent_dim,
    )
    trainer = replace(
        trainer,
        epochs=trainer.epochs or round(epochs),
        batch_seconds=trainer.batch_seconds or float(round(seconds)),
    )
    log.info(
        f"For {hours:.2f} hours of speech: {model.layers} {model.cell} layers of {cell_dim} cells, "
        f"{trainer.epochs} epochs, batches of {trainer.batch_seconds:g} seconds"
    )
    return replace(config, model=model, trainer=trainer)
