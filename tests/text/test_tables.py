import csv

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from asrkit.errors import UserError
from asrkit.text.tables import find_columns, read_table

FIELDS = {"id": ("id",), "text": ("text", "words")}


def read(path, content=None):
    if content is not None:
        path.write_bytes(content.encode())
    table = read_table(path, lambda cells: len(find_columns(cells, FIELDS)) == 2)
    return table._replace(rows=list(table.rows))


def test_header_below_a_title(tmp_path):
    table = read(tmp_path / "t.csv", "\ufeffsep=;\r\nMy words;\r\n;\r\nWords;ID\r\n\r\na, b;1\r\n")
    assert table == (";", (4, ["Words", "ID"]), [(2, ["My words", ""])], [(6, ["a, b", "1"])])


@pytest.mark.parametrize(
    ("name", "content", "cells"),
    [
        ("t.txt", "a b, c\td\n", ["a b, c", "d"]),
        ("t.txt", "u1 well, yes\n", ["u1 well, yes"]),
        ("t.txt", "u1;well, yes\n", ["u1", "well, yes"]),
        ("t.csv", "u 1,well; yes\n", ["u 1", "well; yes"]),
        ("t.csv", 'u1|"Well, yes|no\n\n', ["u1", '"Well, yes', "no"]),
    ],
)
def test_the_separator_without_a_header(tmp_path, name, content, cells):
    assert read(tmp_path / name, content)[1:] == (None, [], [(1, cells)])


def test_broken_quotes_are_raised_with_their_line(tmp_path):
    with pytest.raises(UserError, match=r"t\.csv:2: unexpected end"):
        read(tmp_path / "t.csv", 'a,b\nc,"d\n')


CELLS = st.text("ab é,;|\"'=\\", min_size=1).map(str.strip).filter(bool)


@settings(derandomize=True, deadline=None)
@given(st.lists(CELLS, min_size=1), st.sampled_from(",;\t"), st.booleans())
def test_what_a_spreadsheet_writes_is_read_back(tmp_path_factory, texts, separator, header):
    path, rows = tmp_path_factory.getbasetemp() / "t.csv", [[f"u{i}", text] for i, text in enumerate(texts)]
    with path.open("w", newline="", encoding="utf-8-sig") as file:
        csv.writer(file, delimiter=separator).writerows([["id", "text"]] * header + rows)
    assert [row.cells for row in read(path).rows] == rows
