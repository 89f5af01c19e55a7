"""A store, as the panels query it."""

import re
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import polars as pl

from ckptdiff.answers.diagnosis import Finding, Policy, diagnose
from ckptdiff.answers.panels.panel import PanelTable
from ckptdiff.answers.panels.row_limits import within_limits
from ckptdiff.derive.session import Session
from ckptdiff.errors import CkptdiffError
from ckptdiff.selectors import Selector
from ckptdiff.sorting import by_value
from ckptdiff.spelling import nearest, not_in_the_store

PARAMETER = re.compile(r"\$(\w+)")
RUNS = """
select run, cohort from runs
full join (select run from gradient_steps union select run from gradients) using (run)"""
NAMED = "select name from weight_parts($group)"
THINNED = "with curves as (\n{}\n)\nfrom thinned('curves', $most, $kept)"
MOST_KEPT = 200  # steps with a finding


class PanelSource:
    def __init__(
        self,
        session: Session,
        findings: Sequence[Finding] | None = None,
        asked: Sequence[str] = (),
        most_points: int = 1000,
    ) -> None:
        """Where detail is cut, that of the `asked` runs goes last. `most_points` are those of one line."""
        self.session, self.asked, self.most_points = session, asked, most_points
        self._findings = findings

    @cached_property
    def findings(self) -> Sequence[Finding]:
        return diagnose(self.session, Policy()).findings if self._findings is None else self._findings

    @cached_property
    def cohorts(self) -> dict[str, str | None]:
        """Of each run, in order. One that has only gradients is in none."""
        return dict(sorted(self.session.tuples(RUNS), key=lambda row: by_value(row[0])))

    def check_runs(self, runs: Sequence[str]) -> None:
        for run in runs:
            if run not in self.cohorts:
                raise not_in_the_store("run", run, self.cohorts)

    def names(self, group: str) -> list[str]:
        """The weights that a selector names, of which there must be some."""
        text = str(Selector.parse(group))
        if names := [row["name"] for row in self.session.rows(NAMED, {"group": text})]:
            return names
        known = [row["name"] for row in self.session.rows("select name from weight_names")]
        near = ", ".join(nearest(text, known)) or "none, the store is empty"
        hint = " A slice must have been scanned with --slice." if "[" in text else ""
        raise CkptdiffError(f"the selector {group!r} matches no tensor. The nearest names: {near}.{hint}")

    def selector(self, group: str) -> str:
        """As SQL takes it. The empty one is for all parameters."""
        return str(Selector.parse(group)) if group and self.names(group) else ""

    def table(self, query: str, order: str, **values: Any) -> PanelTable:
        values = {name: values[name] for name in PARAMETER.findall(query)}
        rows = self.session.frame(f"from (\n{query}\n) order by {order}", values or None)
        return PanelTable(PARAMETER.sub(lambda name: literal(values[name[1]]), query), order, rows)

    def lines(self, query: str, **values: Any) -> PanelTable:
        """`query` has series, step and value. A long line is thinned, though never at a finding."""
        table = self.table(query, "series, step, value", **values)
        if table.rows.is_empty() or table.rows["series"].unique_counts().to_numpy().max() <= self.most_points:
            return table
        kept = list(dict.fromkeys(each.step for each in self.findings if each.step is not None))[:MOST_KEPT]
        return self.table(THINNED.format(query), table.order, most=self.most_points, kept=sorted(kept), **values)

    def detail(self, query: str, order: str, saves: str, most: int, most_each: int, **values: Any) -> PanelTable:
        """`query` reads the view `saves`, which has a run or a pair, and a step. It is run on `most` of those rows."""
        chosen, cuts = self._within_limits(self.session.frame(f"from {saves}"), most, most_each)
        self.session.register("chosen_steps", chosen)
        table = self.table(query.replace(f"'{saves}'", "'chosen_steps'"), order, **values)
        return replace(table, query=table.query.replace("'chosen_steps'", f"'{saves}'", 1), cuts=cuts)

    def cut(self, table: PanelTable, whose: Sequence[str], most: int, most_each: int) -> PanelTable:
        """With `most` steps in all, and `most_each` for each value of the columns `whose`."""
        chosen, cuts = self._within_limits(table.rows.select(*whose, "step").unique(), most, most_each)
        rows = table.rows.join(chosen, on=chosen.columns, how="semi", maintain_order="left")
        return replace(table, rows=rows, cuts=cuts)

    def _within_limits(self, saves: pl.DataFrame, most: int, most_each: int) -> tuple[pl.DataFrame, dict[str, str]]:
        whose = [column for column in ("cohort", "run", "run_a", "run_b") if column in saves.columns]
        saves = saves.select(*whose, "step")
        steps = {row[:-1]: row[-1] for row in saves.group_by(whose).agg(pl.col("step").sort()).sort(whose).rows()}
        if len(saves) <= most and all(len(own) <= most_each for own in steps.values()):
            return saves, {}
        found: dict[str, list[int]] = {}
        for finding in self.findings:
            found.setdefault(finding.run, []).extend([] if finding.step is None else [finding.step])
        kept, cuts = within_limits(steps, most, most_each, self.asked, found), {}
        for key, own in ((key, own) for key, own in kept.items() if len(own) < len(steps[key])):
            sentence = f"This has {len(own):,} of the {len(steps[key]):,} steps."
            if len(own) < most_each and not set(key) <= set(self.asked):
                sentence += f" For more: ckptdiff report{''.join(f' --run {shlex.quote(run)}' for run in key)}"
            cuts[" vs ".join(key)] = sentence
        rows = [(*key, step) for key, own in kept.items() for step in own]
        return pl.DataFrame(rows, saves.schema, orient="row"), cuts


def literal(value: Any) -> str:
    """For a reader to copy. The query that is run binds its values."""
    if isinstance(value, str):
        return "'" + value.replace("'", "''") + "'"
    if isinstance(value, Mapping):
        return "{" + ", ".join(f"{key}: {literal(part)}" for key, part in value.items()) + "}"
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(literal, value))}]"
    return f"{value:.17e}" if isinstance(value, float) else str(value).lower()
