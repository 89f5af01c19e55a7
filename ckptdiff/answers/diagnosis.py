"""What the rules found, which of it is accepted, and what could not be checked."""

import logging
import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import NamedTuple, Self

from ckptdiff.answers.answer import Answer, Table
from ckptdiff.answers.coverage import KINDS, Coverage, coverage_of
from ckptdiff.answers.own_rules import OwnRule, findings_of, read_rules
from ckptdiff.derive.session import Session
from ckptdiff.errors import CkptdiffError
from ckptdiff.options import listed
from ckptdiff.sorting import natural
from ckptdiff.spelling import nearest
from ckptdiff.views.definitions import definitions, rules
from ckptdiff.views.rules import SEVERITIES
from ckptdiff.wording import counted

log = logging.getLogger(__name__)

FINDING_COLUMNS = ("kind", "severity", "run", "step", "name", "message", "is_accepted")
FINDINGS = "select kind, severity, run, step, name, message from findings"
GAPS = "select kind, 'incomplete' as severity, run, step, name, message from gaps order by kind, run, step, message"
SCOPE = """
select count(distinct run) as n_runs, count(*) as n_checkpoints, count(*) filter (not complete) as n_partial,
    (select count(*) from problems) as n_problems,
    (select count(*) from problems where cause in ('pair_missing', 'different_architecture')) as n_uncompared,
    (select max(scanned_at) from scans) as scanned_at
from scanned"""


@dataclass(frozen=True, slots=True)
class Policy:
    """What a team adds to the rules: findings that it knows of, and rules of its own."""

    accepted: tuple[str, ...] = ()
    rules: tuple[OwnRule, ...] = ()

    @classmethod
    def read(cls, accept: Sequence[str], folder: str | None) -> Self:
        accept = listed(accept)
        own = read_rules(folder) if folder is not None else []
        kinds = [*rules(), *gap_kinds(), *(rule.kind for rule in own)]
        # A rule may also name its kind in a column.
        known = [*kinds, *(text for rule in own for text in re.findall(r"'([^']*)'", rule.query))]
        for text in accept:
            if (kind := _spelt(text.partition(":")[0])) not in map(_spelt, known):
                near = ", ".join(nearest(kind, kinds))
                raise CkptdiffError(f"--accept {text}: there is no kind of finding {kind}. The nearest: {near}.")
        return cls(tuple(accept), tuple(own))


class Finding(NamedTuple):
    """A row of `findings` or `gaps`, or of a team's own rule."""

    kind: str
    severity: str
    run: str
    step: int | None
    name: str  # of its tensor, or a star
    message: str
    is_accepted: bool = False
    n_more: int = 0  # the rows like it, of other tensors or files, that it stands for

    @property
    def where(self) -> str:
        where = self.run if self.step is None else f"{self.run}, step {self.step}"
        if self.name != "*" and (_is_of_many(self) or self.kind not in rules()):
            where += f", {self.name}"
        more = f"{self.n_more} more" if self.severity == "incomplete" else counted(self.n_more, "more tensor")
        return f"{where} and {more}" if self.n_more else where

    @property
    def label(self) -> str:
        return f"accepted {self.severity}" if self.is_accepted else self.severity


@dataclass(frozen=True, slots=True, kw_only=True, repr=False)
class Diagnosis(Answer):
    rows: list[Finding]  # the gravest first
    gaps: list[Finding]
    coverage: Coverage
    n_runs: int
    n_checkpoints: int
    n_partial: int
    n_problems: int
    n_uncompared: int  # those of the problems that any folder of several models, or of rotated saves, has for good
    scanned_at: str | None

    @property
    def findings(self) -> list[Finding]:
        return grouped(self.rows)

    @property
    def is_whole(self) -> bool:
        return self.n_checkpoints > 0 and all(gap.is_accepted for gap in self.gaps)

    @property
    def every_row(self) -> list[Finding]:
        return [*self.rows, *self.gaps]

    @property
    def last_scan(self) -> str:
        return f"The last scan finished at {self.scanned_at} UTC." if self.scanned_at else "No scan is on record."

    def sentences(self) -> list[str]:
        return [self.outcome("warning"), *([self.coverage.count] if self.n_runs else [])]

    def table(self) -> Table:
        return FINDING_COLUMNS, [row[: len(FINDING_COLUMNS)] for row in self.every_row]

    def fails_the_gate(self, mildest: str) -> bool:
        return self.fails(mildest) or not self.is_whole

    def fails(self, mildest: str) -> bool:
        failing = SEVERITIES[: SEVERITIES.index(mildest) + 1]
        return any(row.severity in failing and not row.is_accepted for row in self.rows)

    @property
    def verdict(self) -> str:
        if not self.n_checkpoints:
            return "The store has no checkpoints. Add some with `ckptdiff scan FOLDER`."
        scope = f"{counted(self.n_runs, 'run')} ({counted(self.n_checkpoints, 'checkpoint')})"
        if found := self._tally(SEVERITIES[:2]):
            return f"{found} in {scope}.{self._omissions()}"
        if not self.is_whole:
            return f"Incomplete: no fault found in what was measured of {scope}.{self._omissions()}"
        return f"Nothing wrong found in {scope}.{self._omissions()}"

    def outcome(self, mildest: str) -> str:
        """The verdict of `check`."""
        word = "Failed" if self.fails(mildest) else "Passed" if self.is_whole else "Incomplete"
        found = self._tally(SEVERITIES) or "no findings"
        return f"{word}: {found} in {counted(self.n_checkpoints, 'checkpoint')}.{self._omissions()}"

    def _tally(self, severities: Sequence[str]) -> str:
        labels = [finding.label for finding in self.findings if finding.severity in severities]
        return ", ".join(counted(labels.count(label), label) for label in dict.fromkeys(labels))

    def _omissions(self) -> str:
        if self.n_problems == self.n_uncompared > 0 and not self.n_partial:
            return " All were read, but not all could be compared with each other."
        causes = [counted(self.n_problems, "problem")] if self.n_problems else []
        if self.n_partial:
            causes.append(f"{counted(self.n_partial, 'checkpoint')} scanned with --only")
        return f" Not everything was measured: {', and '.join(causes)}." if causes else ""


def diagnose(session: Session, policy: Policy) -> Diagnosis:
    session.start(FINDINGS, KINDS, GAPS)
    own = (Finding(**row) for rule in policy.rules for row in findings_of(session, rule))
    rows, gaps = (
        [row._replace(is_accepted=any(_accepts(text, row) for text in policy.accepted)) for row in found]
        for found in ([*session.records(Finding, FINDINGS), *own], session.records(Finding, GAPS))
    )
    for text in policy.accepted:
        if not any(_accepts(text, row) for row in (*rows, *gaps)):
            log.warning(f"--accept {text} matches no finding. It is KIND, KIND:RUN or KIND:RUN:STEP.")
    coverage = coverage_of(session, n_own=len(policy.rules))
    return Diagnosis(rows=sorted(rows, key=_gravity), gaps=gaps, coverage=coverage, **session.rows(SCOPE)[0])


def gap_kinds() -> list[str]:
    return re.findall(r"\w+_\w+", definitions()["gaps"].columns["kind"])


def grouped(rows: Sequence[Finding]) -> list[Finding]:
    """The findings that have a row for each tensor become one for each run, as do the gaps of one kind."""
    groups = []
    for _, (first, *others) in groupby(rows, lambda row: (row.severity, row.kind, row.run, row.is_accepted)):
        groups += [first._replace(n_more=len(others))] if _is_of_many(first) else [first, *others]
    return groups


def _is_of_many(row: Finding) -> bool:
    return row.severity == "incomplete" or (row.kind in rules() and rules()[row.kind].grain == "tensor")


def _gravity(row: Finding) -> tuple[object, ...]:
    return row.is_accepted, SEVERITIES.index(row.severity), natural(row.run), row.kind, row.step or 0, row.name


def _accepts(text: str, row: Finding) -> bool:
    """Compared as text, since a run's name may hold a colon."""
    kind, colon, where = text.partition(":")
    return _spelt(kind) == _spelt(row.kind) and (not colon or where.strip() in (row.run, f"{row.run}:{row.step}"))


def _spelt(kind: str) -> str:
    return kind.strip().lower().replace("-", "_")
