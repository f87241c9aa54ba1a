"""Choosing each arm's value of a setting on the dev set."""

from collections.abc import Sequence
from contextlib import suppress
from statistics import fmean
from typing import Any

from asrkit.config import Config
from asrkit.config.keys import values_of
from asrkit.errors import UserError
from asrkit.reports.arms import Arm


def selected_keys(select: str, known: Sequence[str] = ()) -> set[str]:
    """The settings that `KEY` or `KEY,KEY` stands for. A group, such as optim, stands for all of its keys."""
    keys = set()
    for name in select.split(","):
        prefix = name.strip().removesuffix(".name") + "."
        if not (found := {key for key in (*values_of(Config()), *known) if f"{key}.".startswith(prefix)}):
            raise UserError(
                f"--select {name}: no such setting; name one that the runs vary, such as dropout.p"
            )
        keys |= found
    if "seed" in keys:
        raise UserError("--select seed would report the luckiest run; name a setting, such as dropout.p")
    return keys


def select_on_dev(
    arms: list[Arm], select: str, dev: tuple[str, str], metric: str
) -> tuple[list[Arm], dict[str, dict[str, Any]]]:
    """Of arms that differ only in `select`, the best; and by its name, what it was chosen from."""
    keys = selected_keys(select, [key for arm in arms for key in arm.settings])
    families: dict[frozenset[tuple[str, str]], list[Arm]] = {}
    for arm in arms:
        rest = frozenset(setting for setting in arm.settings.items() if setting[0] not in keys)
        families.setdefault(rest, []).append(arm)
    chosen, choices = [], {}
    for family in families.values():
        if len(family) == 1:
            chosen += family
            continue
        seeds, rates = _dev_rates(family, dev, metric)
        chosen.append(best := family[rates.index(min(rates))])
        varying = sorted(key for key in keys if len({arm.settings.get(key) for arm in family}) > 1)
        varying = [key for key in varying if key.endswith(".name")] or varying
        values = [", ".join(arm.settings.get(key, "unset") for key in varying) for arm in family]
        tried: list[dict[str, Any]] = [{"value": v, "dev": r} for v, r in zip(values, rates, strict=True)]
        at_an_end = False
        with suppress(ValueError):  # from values that are not numbers
            tried.sort(key=lambda each: float(each["value"]))
            value = values[family.index(best)]
            at_an_end = value in (tried[0]["value"], tried[-1]["value"]) and float(value) != 0
        choices[best.name] = {"keys": varying, "seeds": seeds, "tried": tried, "at_an_end": at_an_end}
    return chosen, choices


def _dev_rates(family: list[Arm], dev: tuple[str, str], metric: str) -> tuple[list[int], list[float]]:
    """Over the seeds that all have, so that a value does not win by having drawn other seeds."""
    runs = [run for arm in family for run in arm.runs.values()]
    if lacking := [run.path for run in runs if dev not in run.results]:
        raise UserError(f"{lacking[0]} has no results for {'/'.join(dev)} to select on; decode that set")
    if len({(run.info.get("data", {}).get(dev[0]), run.results[dev]["words"]) for run in runs}) > 1:
        raise UserError(f"the runs of {family[0].name} and its rivals have different dev sets; give them one")
    shared = sorted(set.intersection(*(set(arm.runs) for arm in family)))
    return shared, [fmean(arm.runs[s].results[dev][metric] for s in shared or arm.runs) for arm in family]
