"""The stages of a match, from the cheapest, and its rows."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from threadpoolctl import threadpool_limits

from ckptdiff.errors import CkptdiffError
from ckptdiff.formats import files
from ckptdiff.formats.checkpoint import WEIGHT
from ckptdiff.formats.tensors import is_matrix, shape_text
from ckptdiff.kernels.devices import Demand, check_threads
from ckptdiff.measure.unit import default_threads
from ckptdiff.measure.workers import devices
from ckptdiff.pairwise.compare import COLUMNS as BY_NAME
from ckptdiff.pairwise.compare import Row
from ckptdiff.pairwise.content.confirming import Confirmer
from ckptdiff.pairwise.content.followers import follower_origins
from ckptdiff.pairwise.content.lines import line_origins
from ckptdiff.pairwise.content.models import ContentModel, model_of, stored_dtype
from ckptdiff.pairwise.content.oddities import oddities
from ckptdiff.pairwise.content.origins import Match, Origin
from ckptdiff.pairwise.content.whole import sampled, whole_origins
from ckptdiff.pairwise.sides import Sides
from ckptdiff.progress import Meter
from ckptdiff.selectors import Selector
from ckptdiff.sorting import natural

COLUMNS = (*BY_NAME, "source", "via", "is_odd")
LARGE = 1000  # elements, over which no correlation that counts is chance
MUCH_NEARER = 0.7  # for moved lines to replace a whole source


@dataclass(frozen=True, slots=True)
class Matching:
    a: ContentModel
    b: ContentModel
    matches: dict[str, Match]  # by B's name
    odd: dict[str, str]  # and how


def match_content(sides: Sides, device: str, threads: int | None) -> Matching:
    check_threads(threads)
    sources = (sides.a.source, sides.b.source)
    nbytes = sum(source.nbytes for source in sources)
    pool = devices(device, Demand(nbytes))
    is_remote = any(files.is_remote(source.path) for source in sources)
    threads = threads or pool.lend(lambda backend: default_threads(backend, is_remote))
    a, b = model_of(sides.a, threads), model_of(sides.b, threads)
    # The searches are many small products on our own threads, for which BLAS's threads only take the cores away.
    with Meter() as meter, threadpool_limits(1, "blas"):
        meter.expect(nbytes)
        matches = _matches(a, b, Confirmer(a, b, pool, meter.advance))
    for source in sources:
        for file in source.files:
            if files.stat(file.path) != file:
                raise CkptdiffError(f"{source.path}: {files.changed(file)}")
    if any(map(b.is_parameter, b.tensors)) and not any(map(b.is_parameter, matches)):
        matches = {}  # masks and tables of positions are alike in any two models
    matches = {name: matches[name] for name in b.tensors if name in matches}
    return Matching(a, b, matches, oddities(b, matches))


def _matches(a: ContentModel, b: ContentModel, confirmer: Confirmer) -> dict[str, Match]:
    # In a model without matrices, vectors have nothing to follow, and stand for themselves.
    of_a, of_b = (sampled(m, m.matrices() or [n for n, t in m.tensors.items() if t.numel > 1]) for m in (a, b))
    matches = confirmer.matches(whole_origins(of_a, of_b))

    vectors = {name: [name] for name, tensor in a.tensors.items() if not is_matrix(tensor)}
    varied = [name for names in of_b.equals.values() for name in names if is_matrix(b.tensors[name])]
    doubtful = [name for name in varied if name not in matches or _may_have_moved_lines(matches[name])]
    for name, match in confirmer.matches(line_origins(a, b, of_a.equals | vectors, doubtful)).items():
        if name not in matches or match.is_exact or match.measures["l2"] < MUCH_NEARER * matches[name].measures["l2"]:
            matches[name] = match

    matches |= confirmer.matches(_namesakes(a, b, matches))

    followers = [
        [name for name, tensor in side.model.tensors.items() if not is_matrix(tensor) or not side.prints[name][0].any()]
        for side in (of_a, of_b)
    ]
    rest = [name for name in followers[1] if name not in matches]
    matches |= confirmer.matches(follower_origins(a, b, followers[0], rest, matches)) if rest else {}

    # A vector may be a row of a matrix in which all layers' are stacked.
    used = {source for match in matches.values() for source in match.origin.sources}
    unused = {name: equals for name, equals in of_a.equals.items() if name not in used and name not in vectors}
    return matches | confirmer.matches(line_origins(a, b, unused, [name for name in rest if name not in matches]))


def _namesakes(a: ContentModel, b: ContentModel, matches: dict[str, Match]) -> dict[str, Origin]:
    """Long training leaves too little for a few samples to show. Among relatives, all of a matrix may still show it."""
    used = {source for match in matches.values() for source in match.origin.sources}
    left = [name for name in b.matrices() if name not in matches and name not in used and name in a.tensors]
    fitting = [name for name in left if a.tensors[name].shape == b.tensors[name].shape]
    is_related = len(matches) > len(fitting)
    return {name: Origin((name,), a.tensors[name]) for name in fitting if is_related and b.tensors[name].numel > LARGE}


def _may_have_moved_lines(match: Match) -> bool:
    """A line in the wrong place leaves errors as large as the values."""
    return not match.is_exact and match.measures["linf"] > match.rms


def rows_of(matching: Matching, only: Sequence[str], frozen: Sequence[str]) -> list[Row]:
    """One for each tensor of B, and one for each of A that is nobody's source."""
    a, b = matching.a, matching.b
    rows = [row for name in b.tensors for row in _of_b(matching, name)]
    by_name = {row["name"]: row for row in rows}
    rows += [by_name[kept] | {"name": later} for later, kept in b.checkpoint.ties.items() if kept in by_name]
    used = {source for match in matching.matches.values() for source in match.origin.sources}
    for name, tensor in (each for kept in a.tensors if kept not in used for each in a.as_stored(kept).items()):
        rows.append(_blank(name, "only_a") | {"shape_a": shape_text(tensor.shape), "dtype_a": stored_dtype(tensor)})
    selectors = [Selector.parse(text) for text in (*only, *frozen)]
    for selector in selectors:
        selector.select([*((row["name"], ()) for row in rows), *a.checkpoint.shapes().items()])
    if only:
        rows = [row for row in rows if any(s.matches(n) for s in selectors for n in (row["name"], *row["source"]))]
    return sorted(rows, key=lambda row: (row["status"] == "only_a", natural(row["name"])))


def _blank(name: str, status: str) -> Row:
    return dict.fromkeys(COLUMNS) | {
        "role": WEIGHT,
        "name": name,
        "status": status,
        "source": [],
        "via": [],
        "is_odd": False,
    }


def _of_b(matching: Matching, name: str) -> Iterator[Row]:
    """Scales are judged with their codes, and have no measures of their own."""
    b, match, row = matching.b, matching.matches.get(name), _blank(name, "only_b")
    if match:
        sources = [matching.a.tensors[source] for source in match.origin.sources]
        row |= {
            "status": "same" if match.is_exact else "changed",
            "shape_a": " + ".join(dict.fromkeys(shape_text(source.shape) for source in sources)),
            "dtype_a": " + ".join(dict.fromkeys(map(stored_dtype, sources))),
            "source": list(match.origin.sources),
            "via": list(match.via),
        }
    for each, tensor in b.as_stored(name).items():
        own = match.measures | {"is_odd": name in matching.odd} if match and each == name else {}
        yield row | own | {"name": each, "shape_b": shape_text(tensor.shape), "dtype_b": stored_dtype(tensor)}
