"""How many checks ran, and what would enable the rest."""

from dataclasses import dataclass

from ckptdiff.derive.session import Session
from ckptdiff.sorting import natural
from ckptdiff.wording import counted, some

NEEDS_NAMED = 2

KINDS = "select kind, count(*) filter (is_checked) as n_checked, count(*) as n_runs from coverage group by kind"
LACKS = """
select reason, list(distinct kind) as kinds, list(distinct run) as runs from coverage
where not is_checked group by reason order by count(*) desc, reason"""
RANKS = "select distinct numel from stored('surveys') where kind = 'replicas' and name = '*' order by numel"


@dataclass(frozen=True, slots=True)
class Lack:
    need: str
    kinds: list[str]
    runs: list[str]


@dataclass(frozen=True, slots=True)
class Coverage:
    n_runs: int
    n_checked: dict[str, int]  # of each kind, the runs that it could be applied to
    lacks: list[Lack]  # what would enable most comes first
    n_own: int
    n_ranks: list[int]  # whose replicas were compared, in the checkpoints that have any

    @property
    def count(self) -> str:
        n_whole = sum(n == self.n_runs for n in self.n_checked.values())
        n_partly = sum(0 < n < self.n_runs for n in self.n_checked.values())
        partly = f", {n_partly} of them on some runs only" if n_partly else ""
        own = f", and {counted(self.n_own, 'rule')} of your own" if self.n_own else ""
        ranks = f" The replicas of {' or '.join(map(str, self.n_ranks))} ranks were compared." if self.n_ranks else ""
        return f"{n_whole + n_partly} of {len(self.n_checked)} checks ran{partly}{own}.{ranks}"

    @property
    def sentence(self) -> str:
        if not self.lacks:
            return self.count
        more = "; and more, which `ckptdiff check` lists" if self.lacks[NEEDS_NAMED:] else ""
        return f"{self.count} The rest need {'; '.join(lack.need for lack in self.lacks[:NEEDS_NAMED])}{more}."

    def details(self, most: int | None = None) -> list[str]:
        lines, told = [], self.lacks[:most]
        for lack in told:
            where = f" in {some(lack.runs)}" if len(lack.runs) < self.n_runs else ""
            lines.append(f"{', '.join(lack.kinds)}{where}: {lack.need}")
        if rest := sorted({kind for lack in self.lacks[len(told) :] for kind in lack.kinds}):
            lines.append(f"{', '.join(rest)}: see `ckptdiff sql 'from coverage'`")
        return lines


def coverage_of(session: Session, n_own: int) -> Coverage:
    kinds = session.rows(KINDS)
    lacks = [
        Lack(row["reason"].removeprefix("needs "), sorted(row["kinds"]), sorted(row["runs"], key=natural))
        for row in session.rows(LACKS)
    ]
    n_checked, n_ranks = {row["kind"]: row["n_checked"] for row in kinds}, [n for (n,) in session.tuples(RANKS)]
    return Coverage(kinds[0]["n_runs"] if kinds else 0, n_checked, lacks, n_own, n_ranks)
