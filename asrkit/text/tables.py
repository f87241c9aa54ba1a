"""The one reader of tables: CSV and TSV, with or without a header, as spreadsheets and corpora write them."""

import csv
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import chain, islice
from pathlib import Path
from typing import NamedTuple

from asrkit.errors import UserError
from asrkit.files import plain_suffix, read_lines

SEPARATORS = "\t,;|"
MAX_TITLE_LINES = 100
MAX_CELL_CHARACTERS = 2000  # of a TSV cell that goes on in the next line
QUOTED = re.compile(r'"(?:[^"]|"")*+"')


class Row(NamedTuple):
    number: int  # of its first line
    cells: list[str]  # without their quotes and the spaces around them


class Table(NamedTuple):
    separator: str  # empty if the file is not a table; each row is then one cell that holds the whole line
    header: Row | None
    titles: list[Row]  # what stands above the header. Without a header, a title cannot be told from a row
    rows: Iterator[Row]  # without the blank ones


def read_table(
    path: Path,
    is_header: Callable[[list[str]], bool],
    faults: list[str] | None = None,
    separators: str = SEPARATORS,
) -> Table:
    """Read a table whose header, if it has one, is the first row that `is_header` accepts.

    A row with broken quotes is added to `faults`, or raised if there is no such list.
    """
    lines = read_lines(path)
    head = list(islice(lines, MAX_TITLE_LINES))
    if head and re.fullmatch(r'"?sep=.?"?\s*', head[0]):  # Excel's hint
        head[0] = "\n"
    for count, line in enumerate(head, 1):
        for separator in separators:
            for _, cells in _rows(path, [line], separator, 0, []):
                if is_header(cells):
                    titles = list(_rows(path, head[: count - 1], separator, 0, []))
                    rows = _rows(path, chain(head[count:], lines), separator, count, faults)
                    return Table(separator, Row(count, cells), titles, rows)
    separator = _separator(head, separators, plain_suffix(path) == ".csv")
    return Table(separator, None, [], _rows(path, chain(head, lines), separator, 0, faults))


def column_key(name: str) -> str:
    """A column's name without its case and punctuation.

    >>> column_key("Begin Time - ss.msec"), column_key("speakerId"), column_key("ID")
    ('begin_time_ss_msec', 'speaker_id', 'id')
    """
    return "_".join(re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower()))


def find_columns(header: Sequence[str], fields: Mapping[str, Sequence[str]]) -> dict[str, int]:
    """Where the header has each field. Of a field's names, which are column keys, the earliest counts.

    >>> find_columns(["Notes", "Word"], {"word": ("word", "headword"), "phones": ("phones",)})
    {'word': 1}
    """
    keys = [column_key(name) for name in header]
    places = {field: [keys.index(name) for name in names if name in keys] for field, names in fields.items()}
    return {field: found[0] for field, found in places.items() if found}


def _separator(lines: list[str], separators: str, is_csv: bool) -> str:
    """What ends the first cell of most lines. Outside a .csv file, a comma after a space is prose."""
    lines = [line.strip(" \n") for line in lines if line.strip(f"{separators} \n")]
    if "\t" in separators and 2 * sum("\t" in line for line in lines) > len(lines):
        return "\t"
    first_cell = re.compile(
        rf"(?:{QUOTED.pattern}|[^{separators}{'' if is_csv else ' '}]*) *([{separators}])"
    )
    ends = Counter(match[1] for match in map(first_cell.match, lines) if match)
    return next((separator for separator, count in ends.items() if 2 * count > len(lines)), "")


def _rows(
    path: Path, lines: Iterable[str], separator: str, skipped: int, faults: list[str] | None
) -> Iterator[Row]:
    if not separator:
        rows: Iterator[Row] = (Row(number, [line.strip()]) for number, line in enumerate(lines, skipped + 1))
    elif separator in "\t|":
        rows = _tabbed_rows(lines, separator, skipped)
    else:
        rows = _csv_rows(path, lines, separator, skipped, faults)
    return (row for row in rows if any(row.cells))


def _csv_rows(
    path: Path, lines: Iterable[str], separator: str, skipped: int, faults: list[str] | None
) -> Iterator[Row]:
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
    while True:
        number = skipped + reader.line_num + 1
        try:
            yield Row(number, [cell.strip() for cell in next(reader)])
        except StopIteration:
            return
        except csv.Error as error:
            fault = f'{path}:{number}: {error}; quote the whole cell, and write a " inside it as ""'
            if faults is None:
                raise UserError(fault) from None
            faults.append(fault)


def _tabbed_rows(lines: Iterable[str], separator: str, skipped: int) -> Iterator[Row]:
    """Spreadsheets quote whole cells, but Common Voice leaves quotes unbalanced, so csv would merge rows."""
    first, row = 0, [""]
    for number, line in enumerate(chain(lines, [separator]), skipped + 1):
        cells = [cell.strip() for cell in line.split(separator)]
        is_open = row[-1][:1] == '"' and row[-1].count('"') % 2 and len(row[-1]) < MAX_CELL_CHARACTERS
        if is_open and (len(cells) == 1 or cells[0].count('"') % 2):  # a cell with a line break in it
            row[-1:] = [f"{row[-1]}\n{cells[0]}", *cells[1:]]
            continue
        yield Row(first, [_unquoted(cell) if cell[:1] == '"' else cell for cell in row])
        first, row = number, cells


def _unquoted(cell: str) -> str:
    return (cell[1:-1].replace('""', '"') if QUOTED.fullmatch(cell) else cell).strip()
