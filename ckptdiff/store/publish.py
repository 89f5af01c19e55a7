"""Put a finished job's rows into the store, and take out the rows that they outdate."""

from collections.abc import Mapping
from dataclasses import dataclass

import polars as pl

from ckptdiff.formats.tensors import shape_text
from ckptdiff.records import CheckpointId, Job, Problem, Shapes, spectra_mark
from ckptdiff.store.commit import Transaction
from ckptdiff.store.frames import Frames, pair_frame
from ckptdiff.store.schema import CHECKPOINT, PAIR, SCHEMAS, frame

SIDES = ({"run": "run_a", "step": "step_a"}, {"run": "run_b", "step": "step_b"})
OF_CHECKPOINT = "checkpoint"  # the scope of a problem that stays as long as its checkpoint's rows do


@dataclass(slots=True)
class Header:
    """What the store keeps of a checkpoint beside its totals."""

    path: str
    root: str
    location: str  # the path under the root, which survives a move
    stamp: str
    layout: str
    architecture: str
    bytes: int
    optimizer_step: int | None
    lr: float | None
    loss: float | None
    config: dict[str, str]
    left_out: dict[str, str]
    ties: dict[str, str]
    sketch_basis: str
    digest: str | None = None


def ids_frame(ids: "list[CheckpointId] | set[CheckpointId]") -> pl.DataFrame:
    return pl.DataFrame(sorted(ids), schema={"run": pl.String, "step": pl.Int64}, orient="row")


def publish(
    store: Transaction,
    job: Job,
    frames: Frames,
    headers: Mapping[CheckpointId, Header],
    architectures: Mapping[str, Shapes],
    failed: set[CheckpointId],
) -> None:
    """`headers` are those of the job's own members. Rows that involve a `failed` member are left out."""
    stored = {CheckpointId(row["run"], row["step"]): row for row in store.read("checkpoints").iter_rows(named=True)}
    own = {m.id for m in job.members if m.own and not job.spectra} - failed
    # Another scan may have replaced a checkpoint since this one read it, or an earlier job may have failed.
    sound = own | {m.id for m in job.members if m.id in stored and stored[m.id]["stamp"] == m.stamp} - failed
    frames = {table: _only(rows, ids_frame(sound)) for table, rows in frames.items()}
    if job.spectra:
        _publish_spectra(store, job, frames["spectra"], sound)
        return

    replaced = {each for each in own & stored.keys() if stored[each]["stamp"] != headers[each].stamp}
    # The same weights in a new file keep their pairs: the other side may be gone for good.
    altered = {
        each for each in replaced if stored[each]["digest"] != headers[each].digest or not stored[each]["digest"]
    }
    topped_up = ids_frame((own & stored.keys()) - replaced)
    store.delete("tensors", ids_frame(replaced), _keys(frames["tensors"], topped_up, "role", "name"))
    store.delete("moments", ids_frame(replaced), _keys(frames["moments"], topped_up, "name"))
    store.delete("sketches", ids_frame(replaced), _keys(frames["sketches"], topped_up))
    store.delete("spectra", ids_frame(altered), ids_frame(altered).rename({"run": "since_run", "step": "since_step"}))

    rows = []
    for each in sorted(own):
        header, before = headers[each], stored[each] if each in stored and each not in replaced else {}
        columns = {name: getattr(header, name, None) for name in SCHEMAS["checkpoints"]} | each._asdict()
        columns["measured"] = sorted({*job.selectors, *before.get("measured", ())})
        columns["digest"] = header.digest or before.get("digest")
        rows.append(list(columns.values()))
    store.upsert("checkpoints", frame("checkpoints", rows), CHECKPOINT)
    _publish_pairs(store, job, frames["diffs"], ids_frame(sound), ids_frame(altered))
    for table in ("tensors", "moments", "sketches"):
        store.append(table, frames[table])
    _publish_headers(store, {each: headers[each] for each in sorted(own)}, architectures)


def _only(rows: pl.DataFrame, ids: pl.DataFrame) -> pl.DataFrame:
    for key in [ids] if "run" in rows.columns else [ids.rename(side) for side in SIDES]:
        if len(rows.select(key.columns).unique().join(key, on=key.columns, how="anti")):
            rows = rows.join(key, on=key.columns, how="semi", maintain_order="left")
    return rows


def _keys(rows: pl.DataFrame, among: pl.DataFrame, *further: str) -> pl.DataFrame:
    keys = rows.select(*among.columns, *further)
    return keys.join(among, on=among.columns, how="semi") if len(among) else keys.clear()


def _publish_pairs(
    store: Transaction, job: Job, diffs: pl.DataFrame, sound: pl.DataFrame, altered: pl.DataFrame
) -> None:
    known, new = store.read("pairs"), _only(pair_frame(job), sound)
    if len(known):
        outdated = pl.concat([
            *(known.join(altered.rename(side), on=list(side.values()), how="semi").select(PAIR) for side in SIDES),
            _out_of_order(known, store.read("checkpoints")),
        ])  # fmt: skip
        known = known.join(outdated, on=PAIR, how="anti")
        store.delete("diffs", outdated, _keys(diffs, known.join(new, on=PAIR, how="semi").select(PAIR), "role", "name"))
    marked = new.join(known, on=PAIR, how="left").with_columns(
        measured=pl.concat_list(pl.col("measured").fill_null([]), pl.lit(list(job.selectors))).list.unique().list.sort()
    )
    store.replace("pairs", pl.concat([known.join(new, on=PAIR, how="anti"), marked]).sort(PAIR))
    store.append("diffs", diffs)


def _out_of_order(pairs: pl.DataFrame, checkpoints: pl.DataFrame) -> pl.DataFrame:
    """Pairs whose earlier side is no longer the previous or the first, since a checkpoint came in between."""
    order = checkpoints.sort(CHECKPOINT).select(
        run_b="run",
        step_b="step",
        previous=pl.col("step").shift().over("run"),
        initial=pl.col("step").min().over("run"),
    )
    stale = pl.any_horizontal(
        (pl.col("kind") == kind) & (pl.col("step_a") != pl.col(kind)) for kind in ("previous", "initial")
    )
    return pairs.join(order, on=["run_b", "step_b"]).filter(stale).select(PAIR)


def _publish_headers(
    store: Transaction, headers: dict[CheckpointId, Header], architectures: Mapping[str, Shapes]
) -> None:
    new = {header.architecture for header in headers.values()} - set(store.read("architectures")["architecture"])
    shapes = [(key, name, shape_text(shape)) for key in sorted(new) for name, shape in architectures[key].items()]
    store.append("architectures", frame("architectures", shapes))

    # A run's config is that of its latest checkpoint that has one.
    since = dict(store.read("configs").select(CHECKPOINT).unique().iter_rows())
    latest = {
        each.run: each for each, header in headers.items() if header.config and each.step >= since.get(each.run, 0)
    }
    configs = [(*each, key, value) for each in latest.values() for key, value in headers[each].config.items()]
    store.upsert("configs", frame("configs", configs), ["run"])

    problems = [
        (*Problem(header.path, *each, name, "left_out", f"{name} was not measured: {reason}."), OF_CHECKPOINT)
        for each, header in headers.items()
        for name, reason in header.left_out.items()
    ]
    store.delete("problems", ids_frame(set(headers)).with_columns(scope=pl.lit(OF_CHECKPOINT)))
    store.append("problems", frame("problems", problems))


def _publish_spectra(store: Transaction, job: Job, spectra: pl.DataFrame, sound: set[CheckpointId]) -> None:
    references = {pair.b: pair.a for pair in job.pairs}
    done = [m.id for m in job.members if m.own and m.id in sound and references.get(m.id, m.id) in sound]
    spectra = _only(spectra, ids_frame(done))
    store.delete("spectra", spectra.select(*CHECKPOINT, "name", "target"))
    store.append("spectra", spectra)
    marks = [[spectra_mark(selector, references.get(each)) for selector in job.selectors] for each in sorted(done)]
    added = ids_frame(done).with_columns(added=pl.Series(marks, dtype=pl.List(pl.String)))
    rows = store.read("checkpoints").join(added, on=CHECKPOINT)
    store.upsert("checkpoints", rows.with_columns(pl.col("measured").list.set_union("added").list.sort()), CHECKPOINT)
