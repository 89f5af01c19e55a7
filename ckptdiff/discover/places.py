"""The run and the step of a checkpoint, from its path and from what it stores."""

import posixpath
import re
from dataclasses import dataclass

from ckptdiff.formats.checkpoint import Source

NUMBER = r"[-_=. ]?([0-9]{1,12})(?![0-9])(k(?![a-z]))?"
STEP = re.compile(rf"(?<![a-z])(?:global_?step|steps?|iter(?:ation|s)?|it|updates?){NUMBER}", re.IGNORECASE)
STEP_AFTER = re.compile(r"(?<![0-9a-z.])([0-9]{1,12})(k)?[-_ ]?(?:steps?|iters?)(?![a-z])", re.IGNORECASE)
COUNTED = re.compile(
    rf"(?<![a-z])(?:checkpoint|ckpt|chkpt|snapshot|epoch|ep|model|state|weights){NUMBER}", re.IGNORECASE
)
EPOCH = re.compile(r"(?<![a-z])(?:epoch|ep)[-_=. ]?([0-9]{1,12})(?![0-9])", re.IGNORECASE)
LAST_NUMBER = re.compile(r"(?:^|[-_ ])([0-9]{1,12})(k)?$")
RUN_MARK = re.compile(r"(?<![a-z])(?:seed|run|fold|trial)[-_=]?[0-9]+", re.IGNORECASE)
EXTENSION = re.compile(r"(\.(pt|pth|ckpt|chkpt|safetensors|sft|torch|bin|tar|tmp|gguf|onnx))+$", re.IGNORECASE)

STEP_FOLDER = re.compile(
    r"(tmp-)?((global_?step|step|iter(ation)?|checkpoint|ckpt|chkpt|epoch)[-_= ]?)+[0-9]+k?([-_.].*)?",
    re.IGNORECASE,
)
ALIAS = re.compile(
    r"((checkpoint|ckpt|model)[-_])?(last|latest|best|final)([-_](checkpoint|ckpt|model|v[0-9]+))?(\.ckpt)?",
    re.IGNORECASE,
)
COLLECTOR = re.compile(
    r"checkpoints?|ckpts?|chkpts?|snapshots|weights|saves|saved_models|pytorch_model_fsdp_0", re.IGNORECASE
)
HUB_SNAPSHOT = re.compile(r"(^|.*/)models--([^/]+)/snapshots/([0-9a-f]{7})[0-9a-f]*")


@dataclass(frozen=True, slots=True)
class Stored:
    """What a checkpoint itself says of its position."""

    step: int | None = None
    optimizer_step: int | None = None
    epoch: int | None = None


@dataclass(frozen=True, slots=True)
class Place:
    run: str
    home: str  # the run's folder, the same from any root
    step: int | None
    numbered: bool  # by its name, as `last.ckpt` is not
    stem: str  # tells it from others in its run that have no step
    is_counted: bool = False  # its name has an epoch, and its step is only the optimizer's counter


def place_of(root: str, source: Source, stored: Stored) -> Place:
    inside = source.path.startswith(f"{root}/")
    is_file = source.folder != source.path
    stem = EXTENSION.sub("", posixpath.basename(source.path)) if is_file else ""
    above = (root if inside else source.folder).split("/")
    below = source.folder.removeprefix(root).split("/")[1:] if inside else []
    if hub := HUB_SNAPSHOT.match(source.folder):
        above, below = (
            [],
            [hub[2].replace("--", "/") + f"@{hub[3]}", *source.folder[hub.end() :].split("/")[1:]],
        )

    number, is_step = _number_in(stem)
    folders = [*above, *below]
    own = _step_folder(folders, len(above) - 1, number, stored)
    if own is not None and (number is None or not is_step):
        number, is_step = _number_in(folders[own])
    names = [
        (index, name)
        for index, name in enumerate(folders)
        if index != own
        and not COLLECTOR.fullmatch(name)
        and not (index == len(folders) - 1 and ALIAS.fullmatch(name))
        and not (own is not None and index == own - 1 and _repeats(name, number))
    ]
    run = [name for index, name in names if index >= len(above)]
    marks = [mark for mark in RUN_MARK.findall(stem) if mark not in "/".join(name for _, name in names[-2:])]
    run = [*run, *marks] or [name for _, name in names[-1:]]
    last = names[-1][0] if names else 0
    home = [name for index, name in enumerate(folders[: last + 1]) if index != own]
    return Place(
        run=printable("/".join(run)) or "run",
        home=printable("/".join([*home, *marks])) or "/",
        step=_step(stored, number, is_step),
        numbered=number is not None,
        stem=printable(stem or folders[-1]),
        is_counted=stored.step is None
        and stored.optimizer_step is not None
        and not is_step
        and epoch_in(source.path) is not None,
    )


def epoch_in(path: str) -> int | None:
    return int(match[1]) if (match := EPOCH.search(posixpath.basename(path))) else None


def printable(path: str) -> str:
    """A file's name may hold bytes that are no text."""
    return path.encode(errors="backslashreplace").decode()


def _number_in(name: str) -> tuple[int | None, bool]:
    """The number in a name, and whether the name calls it a step."""
    name = RUN_MARK.sub("", name).rstrip("-_")
    for pattern in (STEP, STEP_AFTER, COUNTED, LAST_NUMBER):
        if match := pattern.search(name):
            return int(match[1]) * (1000 if match[2] else 1), pattern in (STEP, STEP_AFTER)
    return None, False


def _step_folder(folders: list[str], lowest: int, number: int | None, stored: Stored) -> int | None:
    """The folder that stands for one step. `500/` may; `42/ckpt100.pt` is a run."""
    for index in range(len(folders) - 1, max(lowest, len(folders) - 3, 0) - 1, -1):
        if STEP_FOLDER.fullmatch(folders[index]) and (number is None or _repeats(folders[index], number)):
            return index
    last = folders[-1]
    if number is None and re.fullmatch(r"[0-9]{1,12}", last) and stored.step in (None, int(last)):
        return len(folders) - 1 if stored.optimizer_step in (None, int(last)) else None
    return None


def _repeats(folder: str, number: int | None) -> bool:
    return bool(STEP_FOLDER.fullmatch(folder)) and _number_in(folder)[0] == number


def _step(stored: Stored, number: int | None, is_step: bool) -> int | None:
    if stored.step is not None:
        return stored.step
    if is_step:
        return number
    # `checkpoint_3` may count epochs or saves, which the optimizer's counter exceeds. A counter that
    # was reset on a resume falls short of the name instead.
    known = [n for n in (number, stored.optimizer_step) if n is not None]
    return max(known) if known else stored.epoch
