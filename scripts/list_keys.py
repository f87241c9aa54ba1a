"""Print docs/keys.md from the schema: python -m scripts.list_keys > docs/keys.md"""

import json
from itertools import groupby

from asrkit.config.keys import Setting, settings_of
from asrkit.config.overrides import CONF_DIR, plan_jobs
from asrkit.config.schema import PRESET

HEAD = """\
# Settings

Give a setting to `asrkit train` as `key=value`, and choose a preset for a whole group as `group=name`.
The defaults below are those for your own data; a built-in recipe may change some. Where a default is `null`,
asrkit chooses a value that fits the data, or does without. In a range, a square bracket includes its end and
a round one does not.

This page is written by `python -m scripts.list_keys > docs/keys.md`."""


def row(setting: Setting) -> str:
    rule, value = setting.rule, setting.value
    allowed = ", ".join(f"`{each}`" for each in rule.choices) or rule.within.replace("inf", "∞")
    default = value if isinstance(value, str) else json.dumps(value)
    return f"| `{setting.name}` | `{default}` | {allowed} | {rule.help} |"


def page() -> str:
    [job] = plan_jobs(["data.train=PATH"])
    job.config.run_dir = job.config.data.train = None
    lines = [HEAD]
    for group, settings in groupby(settings_of(job.config), lambda each: each.name.rpartition(".")[0]):
        if "." not in group:
            lines += ["", f"## {group or 'The run'}", ""]
            if presets := sorted(CONF_DIR.glob(f"{group or 'recipe'}/*.yaml")):
                names = ", ".join(f"`{each.stem}`" for each in presets)
                lines += [f"The presets for `{group or 'recipe'}=` are {names}.", ""]
            lines += ["| Key | Default | Allowed | Meaning |", "|---|---|---|---|"]
        lines += [row(each) for each in settings if each.rule.help != PRESET]
    return "\n".join(lines) + "\n"


if __name__ == "__main__":
    print(page(), end="")
