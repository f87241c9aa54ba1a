"""A grammar as users write it, in JSGF or with a phrase on each line, and its rules."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import NamedTuple

from asrkit.errors import UserError
from asrkit.files import read_lines

MAX_CHARACTERS = 500_000
MAX_DEPTH = 200  # of brackets, repeats and rules within each other
UNKNOWN_PHRASE = "[unk]"  # how Vosk's lists ask for rejection

JSGF_START = re.compile(r"^[ \t]*(#JSGF|(public[ \t]*)?<[^<>\s]+>[ \t]*=)", re.MULTILINE | re.IGNORECASE)
JSGF_TOKEN = re.compile(
    r"""(?P<skip>\s+|//[^\n]*|/\*.*?\*/)
    |<(?P<rule>[^<>\s]+)>
    |\{(?P<tag>(?:[^\\}]|\\.)*+)\}
    |"(?P<quoted>(?:[^\\"\n]|\\.)*+)"
    |/[ ]*(?P<weight>(?:\d++\.?\d*+|\.\d++)(?:[eE][-+]?\d{1,3})?)f?[ ]*/
    |(?P<mark>[;=|*+()\[\]])
    |(?P<word>[^\s;=|*+()\[\]<>{}"/]+)
    |(?P<stray>.)""",
    re.VERBOSE | re.DOTALL,
)
PHRASE = re.compile(r"([^|<>{}()\[\]]*+)((?:\{[^{}]*\}\s*)*)")


class Words(NamedTuple):
    text: str
    line: int


class Tag(NamedTuple):
    text: str


class Reference(NamedTuple):
    name: str
    line: int


class Series(NamedTuple):
    items: list["Expression"]


class Choice(NamedTuple):
    items: list["Expression"]


class Repeat(NamedTuple):
    """Once or more."""

    item: "Expression"


Expression = Words | Tag | Reference | Series | Choice | Repeat


@dataclass(frozen=True)
class Grammar:
    text: str
    name: str = "grammar"  # for messages

    @classmethod
    def read(cls, source: "GrammarSource") -> "Grammar":
        if isinstance(source, Grammar):
            return source
        if not isinstance(source, str | PathLike):
            return cls("\n".join(" ".join(phrase.split()) for phrase in source), "phrases")
        if isinstance(source, str) and source.lstrip().startswith("#JSGF"):
            return cls(source)
        path, lines, size = Path(source).expanduser(), [], 0
        if not path.exists():
            raise UserError(f"{path}: no such grammar file; check the path, or give phrases as a list")
        for line in read_lines(path):
            lines.append(line)
            if (size := size + len(line)) > MAX_CHARACTERS:
                break
        return cls("".join(lines), str(path))

    def parse(self) -> tuple[Expression, dict[str, Expression]]:
        """What may be said, and the rules that it refers to."""
        if len(self.text) > MAX_CHARACTERS:
            raise UserError(f"{self.name}: more than {MAX_CHARACTERS:,} characters; split it")
        return _Jsgf(self).parse() if JSGF_START.search(self.text) else (Choice(list(self._phrases())), {})

    def _phrases(self) -> Iterator[Expression]:
        for number, line in enumerate(map(str.strip, self.text.split("\n")), 1):
            if line in ("", UNKNOWN_PHRASE) or line.startswith("#"):
                continue
            if not (match := PHRASE.fullmatch(line)):
                raise UserError(
                    f"{self.name}:{number}: a phrase is plain words, then any {{tags}}; "
                    "for brackets and alternatives, write the grammar in JSGF"
                )
            tags = [Tag(tag.strip()) for tag in re.findall(r"\{(.*?)\}", match[2])]
            yield Series([Words(match[1], number), *tags])


# A file, a list of phrases, or text that begins with #JSGF.
GrammarSource = Grammar | str | PathLike[str] | Sequence[str]


class _Jsgf:
    """A recursive descent that looks at one token: its `kind`, `text` and `line`."""

    def __init__(self, grammar: Grammar) -> None:
        self._name, self._matches = grammar.name, JSGF_TOKEN.finditer(grammar.text)
        self.kind, self.text, self.line, self._next_line = "", "", 1, 1
        self._references: list[Reference] = []
        self._take()

    def parse(self) -> tuple[Expression, dict[str, Expression]]:
        rules: dict[str, Expression] = {"NULL": Series([]), "VOID": Choice([])}
        public: list[Expression] = []
        while self.kind != "end":
            keyword = self._take().lower() if self.kind == "word" else ""
            if keyword == "import":
                raise self._error("imports are not read; copy the imported rules into this grammar")
            if keyword in ("#jsgf", "grammar"):
                line = self.line
                while self.kind == "word" and self.line == line:
                    self._take()
            elif keyword in ("", "public") and self.kind == "rule":
                if (name := self.text) in rules:
                    raise self._error(f"<{name}> is defined already; rename one, or join the two with |")
                public += [Reference(name, self.line)] if keyword else []
                self._take()
                self._expect("=")
                rules[name] = self._choice(0)
            else:
                raise self._error("this begins no rule; write <name> = words; or public <name> = words;")
            self._expect(";")
        for name, line in self._references:
            if name not in rules:
                raise UserError(f"{self._name}:{line}: <{name}> is not defined; define it, or mend its name")
        if not public:
            raise UserError(f"{self._name}: no rule is public; write public before those that may be said")
        return Choice(public), rules

    def _choice(self, depth: int) -> Expression:
        if depth > MAX_DEPTH:
            raise self._error(f"nested more than {MAX_DEPTH} deep; flatten it")
        choices: list[Expression] = []
        while True:
            possible = self.kind != "weight" or float(self._take()) > 0
            items = [self._item(depth)]
            while self.kind in ("word", "quoted", "rule", "(", "["):
                items.append(self._item(depth))
            if possible:
                choices.append(Series(items) if len(items) > 1 else items[0])
            if self.kind != "|":
                return choices[0] if len(choices) == 1 else Choice(choices)
            self._take()

    def _item(self, depth: int) -> Expression:
        kind, line = self.kind, self.line
        item: Expression
        if kind in ("word", "quoted"):
            item = Words(self._take(), line)
        elif kind == "rule":
            item = Reference(self._take().rpartition(".")[2], line)  # less the grammar's own name
            self._references.append(item)
        elif kind in ("(", "["):
            self._take()
            item = self._choice(depth + 1) if kind == "(" else Choice([self._choice(depth + 1), Series([])])
            self._expect(")" if kind == "(" else "]")
        else:
            raise self._error(f"words are missing before {self._found()}; add them, or write <NULL>")
        while (kind := self.kind) in ("tag", "+", "*"):
            text = self._take()
            item = Series([item, Tag(text.strip())]) if kind == "tag" else Repeat(item)
            item = Choice([item, Series([])]) if kind == "*" else item
        return item

    def _take(self) -> str:
        """Move on, and return the text of the token that is left."""
        taken, self.kind, self.text = self.text, "end", ""
        for match in self._matches:
            line, self._next_line = self._next_line, self._next_line + match[0].count("\n")
            if (kind := match.lastgroup or "") == "skip":
                continue
            self.kind, self.text, self.line = match[0] if kind == "mark" else kind, match[kind], line
            if kind == "stray":
                raise self._error(f"{self.text} has no partner; close it, or put its word in double quotes")
            if kind in ("tag", "quoted"):
                self.text = re.sub(r"\\(.)", r"\1", self.text)
            break
        return taken

    def _expect(self, mark: str) -> None:
        if self.kind != mark:
            raise self._error(f"{mark} is missing somewhere before {self._found()}; add it")
        self._take()

    def _found(self) -> str:
        return "the end" if self.kind == "end" else repr(self.text[:40])

    def _error(self, message: str) -> UserError:
        return UserError(f"{self._name}:{self.line}: {message}")
