"""A comparison's summary as text: for a terminal, Markdown, LaTeX and a spreadsheet."""

import csv
import io
import re
from typing import Any

Summary = dict[str, Any]  # what comparison.json holds

_LATEX = {character: "\\" + character for character in "#$%&_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "[": "{[}",  # or the line break before it would read an argument
    "±": r"$\pm$",
    "Δ": r"$\Delta$",
    "−": "$-$",
}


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


def cells(summary: Summary) -> list[list[str]]:
    """The header, then a row for each arm."""
    rate = "PER" if summary["unit"] == "phone" else "WER"
    interval = f"{summary['confidence']:.0%} interval"
    rows = [["Arm", "Seeds", rate, "CER", f"Δ {summary['label']}", interval, "Training", "Verdict"]]
    for arm in summary["arms"]:
        row = [arm["name"], str(len(arm["runs"]))]
        for metric in "wer", "cer":
            spread = arm[f"{metric}_std"]
            row.append(f"{arm[metric]:.2f}" + ("" if spread is None else f" ± {spread:.2f}"))
        if arm["interval"]:
            row += [signed(arm["difference"]), " to ".join(map(signed, arm["interval"]))]
        else:
            row += ["", ""]
        rows.append([*row, duration(arm["train_seconds"]), arm["verdict"]])
    return rows


def remarks(summary: Summary) -> list[str]:
    return summary["notes"] + [
        f"{each['status'].capitalize()}: {each['run']}" for each in summary["left_out"]
    ]


def _aligned(rows: list[list[str]]) -> list[list[str]]:
    """Words to the left and numbers to the right."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return [
        [row[0].ljust(widths[0]), *map(str.rjust, row[1:-1], widths[1:-1]), row[-1].ljust(widths[-1])]
        for row in rows
    ]


def terminal(summary: Summary) -> str:
    header, *rows = ("  ".join(row) for row in _aligned(cells(summary)))
    return "\n".join(
        map(str.rstrip, [title(summary), "", header, "-" * len(header), *rows, "", *remarks(summary)])
    )


def markdown(summary: Summary) -> str:
    def escape(text: str) -> str:
        return re.sub(r"[\\`*\[\]<>|&~$]|\b_|_\b", r"\\\g<0>", " ".join(text.split()))

    table = _aligned([list(map(escape, row)) for row in cells(summary)])
    header, *rows = (f"| {' | '.join(row)} |" for row in table)
    rule = "|:--" + "|--:" * (len(table[0]) - 2) + "|:--|"
    notes = [f"- {escape(remark)}" for remark in remarks(summary)]
    return "\n".join([escape(title(summary)), "", header, rule, *rows, "", *notes, ""])


def latex(summary: Summary) -> str:
    def escape(text: str) -> str:
        return " ".join(text.split()).translate(str.maketrans(_LATEX))

    header, *rows = (" & ".join(map(escape, row)) + r" \\" for row in cells(summary))
    caption = escape(" ".join([title(summary) + ".", *summary["notes"]]))
    lines = [
        r"% Needs \usepackage{booktabs}",
        r"\begin{table*}",
        r"\centering\small",
        rf"\caption{{{caption}}}",
    ]
    lines += [r"\begin{tabular}{lrrrrrrl}", r"\toprule", header, r"\midrule", *rows, r"\bottomrule"]
    return "\n".join([*lines, r"\end{tabular}", r"\end{table*}", ""])


def spreadsheet(summary: Summary) -> str:
    shared = ["set", "decoder", "metric"]
    own = ["wer", "wer_std", "cer", "cer_std", "train_seconds", "verdict", "overlap", "difference"]
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(["arm", *shared, "seeds", *own, "low", "high"])
    for arm in summary["arms"]:
        row = [arm["name"], *map(summary.get, shared), len(arm["runs"]), *map(arm.get, own)]
        row += arm["interval"] or [None, None]
        # A spreadsheet would run text that starts like a formula.
        writer.writerow(
            re.sub(r"^(?=[-=+@\s])", "'", cell) if isinstance(cell, str) else cell for cell in row
        )
    return text.getvalue()
