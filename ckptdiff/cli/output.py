"""Rows on standard output, and messages on standard error."""

import logging
import os
import shutil
import sys
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import click

from ckptdiff.report import text
from ckptdiff.report.markup import MARKUPS, marked_up

WIDEST_PROSE = 100


def width() -> int:
    return min(WIDEST_PROSE, shutil.get_terminal_size().columns)


def say(lines: Iterable[str], verdict: str | None = None) -> None:
    """`verdict` is the colour of the first line, on a terminal."""
    for index, line in enumerate(lines):
        coloured = verdict and index == 0 and not os.environ.get("NO_COLOR")
        click.echo(click.style(line, fg=verdict, bold=True) if coloured else line)


def warn(message: str) -> None:
    """Wrapped only on a terminal: in a log, a message is one line to search for."""
    for line in message.split("\n"):
        print(
            *(text.wrapped(line, width()) if sys.stderr.isatty() else [text.safe(line)]),
            sep="\n",
            file=sys.stderr,
        )


def print_rows(columns: Sequence[str], rows: text.Rows, form: str) -> None:
    if form == "json":
        text.write_json(columns, rows, sys.stdout)
    elif form == "csv":
        text.write_csv(columns, rows, sys.stdout)
    elif columns and form in MARKUPS:
        say(marked_up(columns, rows, form))
    elif columns:
        say(text.table(columns, rows, shutil.get_terminal_size().columns if sys.stdout.isatty() else None))


def print_records(columns: Sequence[str], records: Iterable[Mapping[str, Any]], form: str) -> None:
    print_rows(columns, [[record[column] for column in columns] for record in records], form)


class MessageHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        warn(record.getMessage())
