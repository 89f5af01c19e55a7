"""What the user says of cohorts and of metrics. It is kept apart from results, so no tensor is read for it."""

import csv
import logging
import re
import unicodedata
from collections.abc import Callable, Collection, Sequence

import polars as pl

from ckptdiff.arguments import PATTERN_ERRORS
from ckptdiff.errors import CkptdiffError
from ckptdiff.logs.columns import position
from ckptdiff.logs.delimited import find_header
from ckptdiff.options import Location
from ckptdiff.records import is_base_run
from ckptdiff.spelling import nearest, not_in_the_store, spelt
from ckptdiff.store.commit import commit
from ckptdiff.store.manifest import existing_manifest, store_volume
from ckptdiff.store.roots import forget_option
from ckptdiff.store.schema import frame
from ckptdiff.store.transaction import Transaction
from ckptdiff.typed import read_typed

log = logging.getLogger(__name__)

HEADINGS = {
    "run": ("run", "runs", "run name", "name", "folder"),
    "cohort": ("cohort", "group", "label", "condition"),
    "seed": ("seed",),
}
METRIC = "metric:"  # before a metric's name, in the key of the label that says what it is
METRIC_KINDS = (
    *("training_loss", "validation_loss", "loss_term", "score", "error", "reward", "reward_spread", "gradient_norm"),
    *("rate", "loss_scale", "other", "auto"),
)
NO_SEED = ("", "-", "n/a", "na", "nan", "none", "null")
Label = tuple[str, str, str]  # a run, a key (cohort or seed) and its value
Labeller = Callable[[Collection[str]], list[Label]]


def labeller(cohort: str | None, labels: Location | None) -> Labeller:
    """Checks the pattern and the file now, and gives labels once the runs are known."""
    try:
        pattern = re.compile(cohort) if cohort is not None else None
    except PATTERN_ERRORS as error:
        raise CkptdiffError(f"--cohort {cohort!r}: {error}. It is a regular expression, such as 'lr[^_]+'.") from error
    listed = _read_labels(labels) if labels is not None else []

    def label(runs: Collection[str]) -> list[Label]:
        found = {}
        for run in runs if pattern else ():
            if pattern and (match := pattern.search(run)):
                found[run, "cohort"] = " ".join(filter(None, match.groups())) or match[0]
        if pattern and not found:
            raise CkptdiffError(f"--cohort {cohort!r} matches no run. Runs are named like {next(iter(runs), '')}.")
        unknown = dict.fromkeys(name for name, _, _ in listed if run_named(name, runs) is None)
        for name in unknown:
            log.warning("%s: there is no run %s. The nearest: %s.", labels, name, ", ".join(nearest(name, runs)))
        if listed and len(unknown) == len({name for name, _, _ in listed}):
            raise CkptdiffError(f"--labels {labels} names none of the runs. Use the names in `ckptdiff summary`.")
        found |= {(meant, key): value for name, key, value in listed if (meant := run_named(name, runs))}
        return [(run, key, value) for (run, key), value in found.items()]

    return label


def apply_labels(store: Transaction, labels: list[Label], runs: Collection[str] = ()) -> None:
    """What a metric was said to be holds for these runs too."""
    of_metrics = (
        store.read("labels").filter(pl.col("key").str.starts_with(METRIC)).select("key", "value").unique().rows()
    )
    inherited = [(run, key, kind) for run in runs for key, kind in of_metrics]
    store.upsert("labels", frame("labels", [*labels, *inherited]), ["run", "key"])


def label_metrics(location: Location | None, settings: Sequence[str], names: Sequence[str]) -> None:
    """Each setting is NAME=KIND, for one of `names`."""
    kinds = {}
    for setting in settings:
        name, _, kind = (part.strip() for part in setting.rpartition("="))
        if not name or (kind := re.sub(r"[\s-]+", "_", kind.lower())) not in METRIC_KINDS:
            raise CkptdiffError(f"--metric-kind {setting} is not NAME=KIND. The kinds are: {', '.join(METRIC_KINDS)}.")
        if not (found := spelt(name, names)):
            raise not_in_the_store("metric", name, names)
        kinds[METRIC + found] = kind

    def change(store: Transaction) -> None:
        store.delete("labels", pl.DataFrame({"key": list(kinds)}))
        labels = [(run, key, kind) for run in _runs_in(store) for key, kind in kinds.items() if kind != "auto"]
        apply_labels(store, labels)

    commit(store_volume(location), change)


def relabel(location: Location | None, cohort: str | None, labels: Location | None) -> None:
    """Label the runs of a store. With neither option, go back to the default cohorts."""
    label, volume = labeller(cohort, labels), store_volume(location)

    def change(store: Transaction) -> None:
        forget_option(store, "cohort")  # or the next scan would put its own labels back
        if cohort is None and labels is None:
            store.delete("labels", pl.DataFrame({"key": ["cohort", "seed"]}))
        apply_labels(store, label(_runs_in(store)))

    existing_manifest(volume)
    commit(volume, change)


def _runs_in(store: Transaction) -> list[str]:
    return [run for run in store.read("checkpoints")["run"].unique().sort() if not is_base_run(run)]


def run_named(name: str, runs: Collection[str]) -> str | None:
    """Also in another letter case, or as a path that ends in the run's name, where only one run fits."""
    if name in runs:
        return name
    typed = "/" + name.replace("\\", "/").strip("/").casefold()
    fitting = [run for run in runs if typed.endswith(f"/{run.casefold()}")]
    return fitting[0] if len(fitting) == 1 else None


def _read_labels(path: Location) -> list[Label]:
    lines = read_typed(path, "--labels").splitlines()
    if not (header := find_header(lines, lambda cells: None not in map(_columns(cells).get, ("run", "cohort")))):
        raise CkptdiffError(f"--labels {path} has no header row with the columns run and cohort. Add one.")
    start, separator, cells = header
    try:
        rows = list(csv.reader(lines[start + 1 :], delimiter=separator, skipinitialspace=True))
    except csv.Error as error:
        raise CkptdiffError(f"--labels {path}: {error}. Save it again as CSV.") from error
    return _labels_in(path, rows, _columns(cells), start + 2)


def _columns(cells: list[str]) -> dict[str, int | None]:
    headings = [re.sub(r"[\s_]+", " ", cell).strip(' "').lower() for cell in cells]
    return {key: position(headings, words) for key, words in HEADINGS.items()}


def _labels_in(path: Location, rows: list[list[str]], columns: dict[str, int | None], first_line: int) -> list[Label]:
    labels: dict[tuple[str, str], str] = {}
    spellings: dict[str, str] = {}
    for line, row in enumerate(rows, first_line):
        cells = {key: row[at].strip() if at is not None and at < len(row) else "" for key, at in columns.items()}
        run = cells.pop("run")
        if run.lower() in HEADINGS["run"] and cells["cohort"].lower() in HEADINGS["cohort"]:
            continue  # the header again, where two files were joined
        if cells["seed"].lower() in NO_SEED:
            cells["seed"] = ""
        elif not re.fullmatch(r"-?[0-9]+([.,]0+)?", cells["seed"]):
            raise CkptdiffError(
                f"--labels {path}, line {line}: the seed {cells['seed']!r} is not written as a whole number. "
                "Write out all its digits, or leave it empty."
            )
        cells["seed"] = re.sub(r"[.,]0+$", "", cells["seed"])
        # `Baseline` and `baseline.` are one cohort, under the spelling that came first.
        plain = unicodedata.normalize("NFKC", cells["cohort"]).casefold().rstrip(".")
        cells["cohort"] = spellings.setdefault(" ".join(plain.split()), cells["cohort"])
        for key, value in cells.items() if run else ():
            if value and labels.setdefault((run, key), value) != value:
                raise CkptdiffError(
                    f"--labels {path}, line {line}: "
                    f"{run} has the {key} {value} here and {labels[run, key]} above. Keep one."
                )
    if not labels:
        raise CkptdiffError(f"--labels {path} has no row that gives a run its cohort. Add one under the header.")
    return [(run, key, value) for (run, key), value in labels.items()]
