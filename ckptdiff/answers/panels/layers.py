"""Layers and tensors over the steps: heat maps, and one tensor's history."""

from collections.abc import Iterator
from dataclasses import replace

from ckptdiff.answers.panels.pairs import APART, compared_steps
from ckptdiff.answers.panels.panel import WHOLE_MODEL, Panel, PanelTable, PlotRequest
from ckptdiff.answers.panels.source import PanelSource
from ckptdiff.errors import CkptdiffError
from ckptdiff.spelling import not_in_the_store

MOST_ROWS = 100
MOST_COLUMNS = 120
ROW_BY_ROW = "place, series, step"
POOLED = """with chosen as (from scanned where list_contains($runs, run)),
moved as (from layer_moves('chosen', $group) where kind = $kind and place <= $most)
select *, 'all' as cohort from pooled_moves('moved')"""
OWN = """with chosen as (from scanned where run = $run)
select run, series, step, value, place from layer_moves('chosen', $group) where kind = $kind and place <= $most"""
BETWEEN = """with chosen as (from compared where run_a = $run_a and run_b = $run_b)
select run_a, run_b, name as series, step, rel_l2 as value, place from pair_parts('chosen', $group)
where level <> 'tensor' and place <= $most"""
N_PARTS = "select coalesce(max(place), 0) as n from weight_parts($group)"
SIMILARITY = "from mean_similarity('similarity') where place <= $most"
SIMILARITY_OF = """with chosen as (
    from similarity
    where ($group = '' or name in (select name from weight_parts($group)))
        and len(list_intersect([run_a, run_b], $runs)) >= least(2, len($runs)))
from mean_similarity('chosen') qualify dense_rank() over (order by place, series) <= $most + 1"""
HISTORY = """with chosen as (from scanned where list_contains($runs, run))
select run as series, step, {} as value from run_parts('chosen') where name = $name"""
PART_NAMES = "select name from weight_names union select part from weight_parts('')"

MOVES = {
    "previous": "change since the previous checkpoint, over the norm there",
    "initial": "change since the first checkpoint, over the norm there",
    "base": "change since the base, over the norm there",
}
LIKENESSES = {"cka": "CKA between the seeds' weights", "gain": "cosine after matching units, less its chance level"}
HISTORIES = {
    "l2": "L2 norm of the weights",
    "moved": "L2 distance from the previous checkpoint",
    "exp_avg_l2": "L2 norm of Adam's first moment",
    "exp_avg_sq_mean": "mean of Adam's second moment",
    "update_rms": "RMS of Adam's update",
}


def layers(source: PanelSource, request: PlotRequest) -> Iterator[Panel]:
    """How far each moved. Of two runs it is how far apart they are, unless --panel asks for a move."""
    runs, is_pair = list(request.runs or source.cohorts), len(request.runs) == 2 and not request.cohorts
    for group in request.groups or [""]:
        values, what = {"group": source.selector(group), "most": MOST_ROWS}, group or "each layer"
        notes = rows_left_out(source, source.selector(group))
        if is_pair and (not request.keys or "apart" in map(str.lower, request.keys)):
            table = source.table(BETWEEN, ROW_BY_ROW, **values, **compared_steps(source, runs, "plot layers")[0])
            table = source.cut(table, ["run_a", "run_b"], MOST_COLUMNS, MOST_COLUMNS)
            yield heat_map("apart", f"{what}, {' vs '.join(runs)}", APART, table, notes)
        for kind, title in MOVES.items() if runs and (request.keys or not is_pair) else ():
            query, whose = (POOLED, "cohort") if runs[1:] else (OWN, "run")
            table = source.table(query, ROW_BY_ROW, runs=runs, run=runs[0], kind=kind, **values)
            table = source.cut(table, [whose], MOST_COLUMNS, MOST_COLUMNS)
            has_non_finite = runs[1:] and table.rows["n_left_out"].sum()
            left_out = ["A run is left out where it is not finite."] if has_non_finite else []
            heading = f"{what}, {', '.join(request.runs) or 'all runs'}{' together' if runs[1:] else ''}"
            yield heat_map(kind, heading, title, table, notes + left_out)


def similarity(source: PanelSource, request: PlotRequest) -> Iterator[Panel]:
    for group in request.groups or [""]:
        query = SIMILARITY_OF if group or request.runs else SIMILARITY
        table = source.table(query, ROW_BY_ROW, group=source.selector(group), runs=list(request.runs), most=MOST_ROWS)
        table = source.cut(table, ["cohort"], len(table.rows), MOST_COLUMNS)
        notes = [f"This has the first {MOST_ROWS} matrices."] if table.rows["series"].n_unique() > MOST_ROWS else []
        for cohort in sorted(set(table.rows["cohort"])):
            whose = ", ".join(request.runs) or ("all pairs of seeds" + ("" if cohort == "all" else f" of {cohort}"))
            for column, title in LIKENESSES.items():
                panel = heat_map(column, f"{group or 'each matrix'}, {whose}", title, table, notes)
                if table.rows.filter(cohort=cohort)[column].is_not_null().any():
                    yield replace(panel, value=column, only={"cohort": [cohort]}, domain=(0, 1))


def tensor(source: PanelSource, request: PlotRequest) -> Iterator[Panel]:
    known = [WHOLE_MODEL, *(row["name"] for row in source.session.rows(PART_NAMES))]
    if not request.names:
        raise CkptdiffError(f"name a tensor or a layer, as in: plot tensor '{known[-1]}'")
    for name in request.names:
        if name not in known:
            raise not_in_the_store("tensor or layer", name, known)
        for column, title in HISTORIES.items():
            table = source.lines(HISTORY.format(column), runs=list(request.runs or source.cohorts), name=name)
            yield Panel(key=column, heading=name, title=title, table=table)


def heat_map(key: str, heading: str, title: str, table: PanelTable, notes: list[str]) -> Panel:
    return Panel(key=key, heading=heading, title=title, table=table, form="heat", notes=notes)


def rows_left_out(source: PanelSource, selector: str) -> list[str]:
    if (count := source.session.rows(N_PARTS, {"group": selector})[0]["n"]) <= MOST_ROWS:
        return []
    return [f"This has the first {MOST_ROWS} of {count:,} rows. `plot layers --group` draws others."]
