"""Tell data sets and side files from checkpoints, by opening a few of its files."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Callable, Collection, Sequence

from ckptdiff.discover.places import printable
from ckptdiff.errors import CheckpointError
from ckptdiff.formats.checkpoint import Checkpoint, NoTensors, Source
from ckptdiff.formats.layouts import plain, sb3
from ckptdiff.names import PARAMETER_NAME
from ckptdiff.records import Problem

MANY = 20  # files of one pattern, with no sign of a model in name or contents

CHECKPOINT_NAME = re.compile(
    r"model|ckpt|chkpt|checkpoint|snapshot|weights|param|optim|step|iter|epoch|best|last|latest|final", re.IGNORECASE
)
ANY_SUFFIX = (".zip", ".pkl", ".pickle", ".npz")  # trainers keep all kinds of things in these
DATA_WORD = re.compile(
    r"(?<![a-z])(data(set)?s?|samples?|examples?|batch(es)?|labels?|targets?|inputs?|images?|features?|latents?"
    r"|masks?|ids|audio|pixel)(?![a-z])",
    re.IGNORECASE,
)
WITH_A_DIGIT = re.compile(r"(?<![a-z0-9])[a-z]*[0-9][a-z0-9]*", re.IGNORECASE)


def without_samples(
    root: str, sources: Sequence[Source], known: Collection[str], open_source: Callable[[Source], Checkpoint]
) -> tuple[list[Source], list[Problem]]:
    """One problem stands for all the files of a data set. What the store has measured is never taken for one."""
    patterns: dict[str, list[Source]] = defaultdict(list)
    for source in sources:
        name, is_one_file = source.files[0].name, source.layout in (plain.NAME, sb3.NAME) and len(source.files) == 1
        if is_one_file and source.path != root and (not CHECKPOINT_NAME.search(name) or name.endswith(ANY_SUFFIX)):
            patterns[WITH_A_DIGIT.sub("*", source.path.removeprefix(root))].append(source)
    by_folder: dict[str, list[Source]] = defaultdict(list)
    side_files: list[Source] = []
    for pattern, files in patterns.items():
        if not any(printable(each.path) in known for each in files):
            probed = {files[0], files[len(files) // 2], files[-1]}
            is_likely = len(files) >= MANY or bool(DATA_WORD.search(pattern))
            is_a_heap = len(files) >= MANY * len({each.folder for each in files}) and not pattern.endswith(ANY_SUFFIX)
            if not is_a_heap and all(_is_side_file(each, open_source) for each in probed):
                side_files += files
            elif not CHECKPOINT_NAME.search(files[0].files[0].name) and all(
                _is_sample(each, is_likely, open_source) for each in probed
            ):
                by_folder[posixpath.dirname(pattern)] += files
    samples = {each.path for files in (side_files, *by_folder.values()) for each in files}
    return [each for each in sources if each.path not in samples], list(map(_problem, by_folder.values()))


def _is_side_file(source: Source, open_source: Callable[[Source], Checkpoint]) -> bool:
    try:
        open_source(source)
    except CheckpointError as error:
        return isinstance(error, NoTensors)
    return False


def _is_sample(source: Source, is_likely: bool, open_source: Callable[[Source], Checkpoint]) -> bool:
    try:
        found = open_source(source)
    except CheckpointError as error:
        return is_likely and error.cause == "no_weights"
    names = [*found.weights, *found.left_out]
    is_trained = found.groups or found.facts.step is not None or found.facts.epoch is not None
    if is_trained or any(map(PARAMETER_NAME.search, names)):
        return False
    return is_likely or {"x", "y"} <= set(names) or any(map(DATA_WORD.search, names))


def _problem(files: list[Source]) -> Problem:
    path = files[0].path if len(files) == 1 else files[0].folder
    while not all(f"{each.path}/".startswith(f"{path}/") for each in files):
        path = posixpath.dirname(path)
    what = "it looks" if len(files) == 1 else f"its {len(files):,} files such as {files[0].files[0].name} look"
    detail = (
        f"{what} like data, with no parameter's name, optimizer or step. Leave data out with --exclude. "
        "A checkpoint is measured if its name says what it is, as step500.pt does."
    )
    return Problem(printable(path), None, None, None, "not_a_model", printable(detail))
