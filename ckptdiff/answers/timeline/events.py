"""What happened between two checkpoints of a run, as far as its files show."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import groupby
from typing import NamedTuple

from ckptdiff.answers.diagnosis import Finding, grouped
from ckptdiff.derive.session import Row, Session
from ckptdiff.logs.readers import GIVEN
from ckptdiff.sorting import natural
from ckptdiff.wording import counted, some

MOST_SETTINGS = 6  # at one step
VALUE_LENGTH = 40

OF_RUNS = "where list_contains($runs, run)"
CHANGES = f"from setting_changes {OF_RUNS} order by step, kind = 'config', key"
MOVING = f"from motion_changes {OF_RUNS} order by step, moves"
LOGGED_AGAIN = f"""
select run, steps, again from logged_steps {OF_RUNS} and rank < {GIVEN} and 2 * len(again) <= len(steps)
qualify row_number() over (partition by run order by len(steps) desc, name) = 1"""
FINDINGS = f"select severity, kind, run, step, name, message from findings {OF_RUNS} order by step, kind, name"
RESUMES = f"from resumes {OF_RUNS}"
SUPERSEDED = f"""
select run, min(step) as step, count(*) as n, reason from superseded {OF_RUNS} and not is_partial
group by run, version, reason order by version"""

# What a scheduler keeps of its own progress, and the rate that follows from it.
PROGRESS = re.compile(r"optimizer\d*\.\d+\.lr|scheduler\d*\.(.*\.)?(last_\w+|best|num_\w+|cooldown_counter|T_cur|T_i)")
GROUP = re.compile(r"(optimizer\d*)\.(\d+)\.(.*)")


class Event(NamedTuple):
    step: int  # it had happened by then
    text: str


def events_of(session: Session, runs: Sequence[str]) -> dict[str, list[Event]]:
    sources: dict[str, Callable[[list[Row]], Iterable[Event]]] = {
        SUPERSEDED: partial(map, _superseded),
        RESUMES: partial(map, _resumed),
        LOGGED_AGAIN: lambda rows: _relogged(rows[0]["steps"], rows[0]["again"]),
        CHANGES: _changed,
        MOVING: _moving,
        FINDINGS: _found,
    }
    events: dict[str, list[Event]] = {run: [] for run in runs}
    for query, told in sources.items():
        for run, rows in session.grouped("run", query, {"runs": runs}).items():
            events[run] += told(rows)
    return {run: sorted(of_run, key=lambda event: event.step) for run, of_run in events.items()}


def _superseded(row: Row) -> Event:
    return Event(row["step"], f"{counted(row['n'], 'earlier checkpoint')} from here on left the views: {row['reason']}")


def _found(rows: Sequence[Row]) -> Iterator[Event]:
    for step, of_step in groupby(rows, lambda row: row["step"]):
        for each in grouped([Finding(**row) for row in of_step]):
            yield Event(step, f"{each.severity}: {each.kind}. {each.message}")


def _resumed(row: Row) -> Event:
    how = f"branched off {row['parent']}" if row["is_branch"] else f"resumed in the folder {row['folder']}"
    return Event(max(row["step"], row["parent_step"] + 1), f"{how}, from step {row['parent_step']}: {row['evidence']}")


def _relogged(steps: Sequence[int], again: Sequence[int]) -> Iterator[Event]:
    twice = set(again)
    for is_again, group in groupby(steps, twice.__contains__):
        first, *rest = group
        if is_again:
            which = f"steps {first} to {rest[-1]} were" if rest else f"step {first} was"
            yield Event(first, f"{which} logged twice, as after a resume")


def _changed(changes: Sequence[Row]) -> Iterator[Event]:
    by_key: dict[str, list[Row]] = defaultdict(list)
    for change in changes:
        by_key[change["key"]].append(change)
    # A setting that moves in most intervals follows a schedule, and each move is no event.
    scheduled = {key for key, rows in by_key.items() if len(rows) > 2 and 2 * len(rows) > rows[0]["n_intervals"]}
    for step, of_step in groupby(changes, lambda change: change["step"]):
        rows = list(of_step)
        if resumes := [row for row in rows if "resum" in row["key"].lower()]:
            yield Event(step, f"a resume: {_change(resumes[0])}")
        rows = [
            row
            for row in rows
            if not (row["is_incidental"] or row["key"] in scheduled or PROGRESS.fullmatch(row["key"]))
        ]
        texts = _settings(rows)
        yield from (Event(step, text) for text in texts[:MOST_SETTINGS])
        if texts[MOST_SETTINGS:]:
            yield Event(step, f"and {counted(len(texts) - MOST_SETTINGS, 'more setting')}: see the view `settings`")


def _settings(changes: Sequence[Row]) -> list[str]:
    """One change to several groups, or to the optimizer and to the config too, is one line."""
    alike: dict[tuple[str, str, str], list[Row]] = defaultdict(list)
    for change in changes:
        alike[change["key"].rpartition(".")[2], change["before"], change["value"]].append(change)
    texts = []
    for (word, *_), rows in alike.items():
        groups = [match for row in rows if row["kind"] == "optimizer" and (match := GROUP.fullmatch(row["key"]))]
        if groups:
            texts.append(f"{_change(rows[0] | {'key': word})} in {some([f'{g[1]}.{g[2]}' for g in groups])}")
        else:
            texts += [_change(row) + (" in the config" if row["kind"] == "config" else "") for row in rows]
    return texts


def _change(change: Row) -> str:
    before, after = (
        text if len(text) <= VALUE_LENGTH else f"…{text[-VALUE_LENGTH:]}"
        for text in (change["before"], change["value"])
    )
    return f"{change['key']} {before} → {after}"


def _moving(rows: Sequence[Row]) -> Iterator[Event]:
    for row in rows:
        names = sorted(row["names"], key=natural)
        which = f"all {len(names)} tensors" if len(names) == row["n"] > 1 else some(names)
        yield Event(row["step"], f"{'began to move' if row['moves'] else 'stood still from here'}: {which}")
