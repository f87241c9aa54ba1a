"""A comparison's summary as text: for a terminal, Markdown, LaTeX and a spreadsheet."""

import csv
import io
import re
from typing import Any

from asrkit.reports.notes import TROUBLES, Summary, notes
from asrkit.text.spreadsheet import as_text

_GREEK = """alpha beta gamma delta epsilon zeta eta theta iota kappa lambda mu nu xi pi rho sigma tau phi chi
psi omega"""
_MATHS = dict(zip("αβγδεζηθικλμνξπρστφχψω", _GREEK.split(), strict=True))
_MATHS |= {"Δ": "Delta", "±": "pm", "×": "times", "≤": "leq", "≥": "geq", "→": "to", "\\": "backslash"}
_MATHS |= {"†": "dagger", "‡": "ddagger", "~": "sim"}
_LATEX = str.maketrans(
    {character: "\\" + character for character in "#%&_"}
    | {character: f"$\\{name}$" for character, name in _MATHS.items()}
    | {character: f"${character}$" for character in "<>|"}
    | {character: f"$\\{character}$" for character in "${}"}
    | {"^": r"\^{}", '"': "''", "−": "$-$"}
)


def duration(seconds: float | None) -> str:
    if seconds is None:
        return ""
    if seconds < 100:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.1f} min" if seconds < 6000 else f"{seconds / 3600:.1f} h"


def signed(points: float) -> str:
    return f"{points:+.2f}".replace("-", "−")


def title(summary: Summary) -> str:
    return (
        f"{summary['set']} set, {summary['decoder']} decoder: "
        f"{summary['utterances']:,} utterances, {summary['words']:,} {summary['unit']}s"
    )


def cells(summary: Summary, naming: str) -> list[list[str]]:
    """The header, then a row for each arm, which is called by its field `naming`."""
    name, rate = _heading(summary["set"]), "PER" if summary["unit"] == "phone" else "WER"
    columns = {"wer": f"{name} {rate}", "cer": f"{name} CER"}
    if rate == "PER" and summary["metric"] == "wer":  # the letters of phones' names mean nothing
        del columns["cer"]
    columns = _dev_column(summary) | columns
    rows = [["Arm", "Seeds", *columns.values(), *_difference_header(summary), "Training", "Verdict"]]
    for arm in summary["arms"]:
        row = [_marked_name(arm, naming), str(len(arm["runs"])), *(_mean(arm, column) for column in columns)]
        rows.append([*row, *_difference(arm), duration(arm["train_seconds"]), arm["verdict"]])
    return rows


def seed_cells(summary: Summary, naming: str) -> list[list[str]]:
    """A header, then each arm's rate for each seed."""
    seeds = sorted({run["seed"] for arm in summary["arms"] for run in arm["runs"]})
    rows = [[f"{_heading(summary['set'])} {summary['label']} by seed", *map(str, seeds)]]
    for arm in summary["arms"]:
        rates = {run["seed"]: f"{run[summary['metric']]:.2f}{_marks([run])}" for run in arm["runs"]}
        rows.append([arm[naming], *(rates.get(seed, "") for seed in seeds)])
    return rows


def remarks(summary: Summary, naming: str) -> list[str]:
    left_out = (f"{each['status'].capitalize()}: {each['run']}" for each in summary["left_out"])
    return [*notes(summary, naming), *left_out]


def _heading(set_name: str) -> str:
    return set_name.capitalize() if set_name in ("dev", "test") else set_name


def _dev_column(summary: Summary) -> dict[str, str]:
    shown = summary["dev"] not in (None, summary["set"])
    return {"dev": f"{_heading(summary['dev'])} {summary['label']}"} if shown else {}


def _marks(runs: list[dict[str, Any]]) -> str:
    return "".join(
        mark for name, (mark, _) in TROUBLES.items() if any(run["trouble"] == name for run in runs)
    )


def _marked_name(arm: dict[str, Any], naming: str) -> str:
    return f"{arm[naming]} {_marks(arm['runs'])}".rstrip()


def _mean(arm: dict[str, Any], column: str) -> str:
    return " ± ".join(f"{value:.2f}" for value in (arm[column], arm[f"{column}_std"]) if value is not None)


def _difference_header(summary: Summary) -> list[str]:
    return [f"Δ {summary['label']}", f"{summary['confidence']:.0%} interval"]


def _difference(arm: dict[str, Any]) -> list[str]:
    return (
        [signed(arm["difference"]), " to ".join(map(signed, arm["interval"]))]
        if arm["interval"]
        else ["", ""]
    )


def _aligned(rows: list[list[str]]) -> list[tuple[str, ...]]:
    """Words to the left and numbers to the right."""
    columns = [
        [(str.ljust if _is_text(rows, index) else str.rjust)(cell, max(map(len, column))) for cell in column]
        for index, column in enumerate(zip(*rows, strict=True))
    ]
    return list(zip(*columns, strict=True))


def _is_text(rows: list[list[str]], column: int) -> bool:
    return column == 0 or rows[0][column] == "Verdict"


def terminal(summary: Summary) -> str:
    """Arms go by their names here, which options such as --baseline take."""
    lines = [title(summary), ""]
    for table in cells(summary, "name"), seed_cells(summary, "name"):
        header, *rows = ("  ".join(row) for row in _aligned(table))
        lines += [header, "-" * len(header), *rows, ""]
    return "\n".join(map(str.rstrip, [*lines, *remarks(summary, "name")]))


def markdown(summary: Summary) -> str:
    def escape(text: str) -> str:
        return re.sub(r"[\\`*\[\]<>|&~$]|\b_|_\b", r"\\\g<0>", " ".join(text.split()))

    lines = [escape(title(summary)), ""]
    for table in cells(summary, "title"), seed_cells(summary, "title"):
        header, *rows = (
            f"| {' | '.join(row)} |" for row in _aligned([list(map(escape, row)) for row in table])
        )
        rule = "".join("|:--" if _is_text(table, column) else "|--:" for column in range(len(table[0])))
        lines += [header, rule + "|", *rows, ""]
    return "\n".join([*lines, *(f"- {escape(remark)}" for remark in remarks(summary, "title")), ""])


def latex(summary: Summary) -> str:
    """Two lines for each arm, so that the table fits the text width of a plain article."""

    def escape(text: str) -> str:
        return " ".join(text.split()).translate(_LATEX).replace(" = ", "~=~")

    def line(row: list[str]) -> str:
        return r"\raggedright " + " & ".join(map(escape, row)) + r" \\"

    columns = _dev_column(summary) | {summary["metric"]: f"{_heading(summary['set'])} {summary['label']}"}
    body = []
    (header, *_), *seed_rows = seed_cells(summary, "title")
    for arm, (_, *rates) in zip(summary["arms"], seed_rows, strict=True):
        body.append(line([_marked_name(arm, "title"), *(_mean(arm, c) for c in columns), *_difference(arm)]))
        by_seed = escape(", ".join(filter(None, rates)))
        body.append(
            rf"\multicolumn{{{len(columns) + 1}}}{{@{{}}p{{\dimexpr\linewidth-130pt}}}}"
            rf"{{\raggedright\scriptsize {escape(header)}: {by_seed}}} & "
            rf"\multicolumn{{2}}{{r@{{}}}}{{\emph{{{arm['verdict']}}}}} \\[3pt]"
        )
    lines = [
        r"% Looks best with \usepackage{booktabs}. Labels in other scripts than Latin need XeLaTeX.",
        r"\begin{table*}",
        *(rf"\providecommand{{\{rule}rule}}{{\hline}}" for rule in ("top", "mid", "bottom")),
        rf"\caption{{Results on the {escape(title(summary))}.}}",
        r"\smallskip\centering\footnotesize\setlength{\tabcolsep}{4pt}",
        rf"\begin{{tabular}}{{@{{}}p{{\dimexpr\linewidth-240pt}}{'r' * len(columns)}rr@{{}}}}",
        r"\toprule",
        line(["Arm", *columns.values(), *_difference_header(summary)]),
        r"\midrule",
        *body,
        r"\bottomrule",
        r"\end{tabular}",
        rf"\par\smallskip\raggedright {escape(' '.join(notes(summary, 'title')))}",
    ]
    return "\n".join([*lines, r"\end{table*}", ""])


def spreadsheet(summary: Summary) -> str:
    shared = ["set", "decoder", "metric"]
    own = ["wer", "wer_std", "cer", "cer_std", "train_seconds", "verdict", "overlap", "difference"]
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    later = ["title", "dev", "dev_std", "more_seeds"]
    seeds = sorted({run["seed"] for arm in summary["arms"] for run in arm["runs"]})
    by_seed = [f"seed_{seed}" for seed in seeds]
    writer.writerow(["arm", *shared, "seeds", *own, "low", "high", *later, "trouble", *by_seed])
    for arm in summary["arms"]:
        row = [arm["name"], *map(summary.get, shared), len(arm["runs"]), *map(arm.get, own)]
        row += arm["interval"] or [None, None]
        troubles = [f"seed {run['seed']} {run['trouble']}" for run in arm["runs"] if run["trouble"]]
        rates = {run["seed"]: run[summary["metric"]] for run in arm["runs"]}
        row += [*map(arm.get, later), "; ".join(troubles), *map(rates.get, seeds)]
        writer.writerow(map(as_text, row))
    return text.getvalue()
