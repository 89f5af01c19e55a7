"""The files in `sql/`: one view or macro each, named after its file and described by its header."""

import importlib
import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from ckptdiff.store.rules import PREFIX, Rule, gathering, rule_of
from ckptdiff.store.tables import blank_columns

SCRIPT = "views.sql"
WORD = re.compile(r"[a-z_][a-z0-9_]*")
COLUMN_LINE = re.compile(r"--   ([\w, ]+): (.+)")

SCRIPT_HEAD = """\
-- The views of this ckptdiff store. In this folder, run: duckdb -init views.sql
set variable files = (
    select tables from read_json('ckptdiff.json', columns = {tables: 'map(varchar, varchar[])'})
);
"""


@dataclass(frozen=True, slots=True)
class Definition:
    name: str
    text: str
    is_public: bool  # the files directly in `sql/` are; those in its folders are parts of them

    @property
    def body(self) -> str:
        return "\n".join(line for line in self.text.splitlines() if not line.lstrip().startswith("--"))

    @property
    def is_macro(self) -> bool:
        return self.body.lstrip().startswith("create macro")

    @property
    def statement(self) -> str:
        return self.text if self.is_macro else f"create view {self.name} as\n{self.text}"

    @property
    def signature(self) -> str:
        call = re.search(r"create macro (\w+\(.*?\))", self.body)
        return call[1] if call else self.name

    @property
    def meaning(self) -> str:
        return " ".join(line[3:] for line in self._header() if not line.startswith("--   ")).strip()

    @property
    def column_groups(self) -> list[tuple[str, str]]:
        """The header's lines: the names of some columns, and what they mean."""
        return [(line[1], line[2]) for line in map(COLUMN_LINE.fullmatch, self._header()) if line]

    @property
    def columns(self) -> dict[str, str]:
        return {name: meaning for names, meaning in self.column_groups for name in names.split(", ")}

    def _header(self) -> list[str]:
        return re.split(r"\n(?!--)", self.text, maxsplit=1)[0].splitlines()


@cache
def definitions() -> dict[str, Definition]:
    folder = Path(importlib.import_module("ckptdiff.sql").__path__[0])
    paths = sorted(folder.rglob("*.sql"))
    files = {path.stem: Definition(path.stem, path.read_text("utf-8"), path.parent == folder) for path in paths}
    gathered = gathering(list(_rules_in(files).values()))
    return files | {name: Definition(name, text, is_public=False) for name, text in gathered.items()}


@cache
def rules() -> dict[str, Rule]:
    return _rules_in(definitions())


def _rules_in(files: dict[str, Definition]) -> dict[str, Rule]:
    found = (rule_of(name, file.column_groups) for name, file in files.items() if name.startswith(PREFIX))
    return {rule.kind: rule for rule in found}


@cache
def _used_by(name: str) -> list[str]:
    """A view is used where it is read from, and a macro where it is called."""
    used = re.findall(r"\b(?:from|join)\s+(\w+)|\b(\w+)\(", definitions()[name].body)
    return sorted({word for pair in used for word in pair} & definitions().keys() - {name})


def in_order(names: Iterable[str]) -> list[Definition]:
    """These and all that they use, each after what it uses."""
    ordered: dict[str, Definition] = {}

    def add(name: str) -> None:
        if name not in ordered:
            for used in _used_by(name):
                add(used)
            ordered[name] = definitions()[name]

    for name in names:
        add(name)
    return list(ordered.values())


def mentioned_in(query: str) -> list[str]:
    """Binding every view takes longer than most queries do, so only these are created."""
    words = set(WORD.findall(query.lower()))
    asks_for_all = words & {
        "show",
        "information_schema",
        "duckdb_views",
        "duckdb_columns",
        "duckdb_functions",
    }
    return [name for name in definitions() if asks_for_all or name in words]


def columns_statement() -> str:
    """What `stored` needs to show a table or a column that the files do not have."""
    entries = ",\n".join(f"    '{table}': '{columns}'" for table, columns in blank_columns().items())
    return f"set variable columns = map {{\n{entries}\n}};\n"


@cache
def shell_script() -> str:
    return "\n".join(
        [SCRIPT_HEAD + columns_statement(), *(f"{d.statement.rstrip()};\n" for d in in_order(definitions()))]
    )
