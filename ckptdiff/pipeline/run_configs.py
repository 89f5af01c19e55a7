"""Note what each run's config files say, and from which step on, whenever they have changed."""

import json
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cache

import xxhash

from ckptdiff.catalog.entry import Entry
from ckptdiff.discover.places import printable
from ckptdiff.errors import CheckpointError
from ckptdiff.formats.files import File
from ckptdiff.logs.configs import Setting, read_config
from ckptdiff.logs.points import LogError
from ckptdiff.logs.reading import AGAIN, OF_CONFIGS, Cursor, version_of
from ckptdiff.pipeline.beside import Beside
from ckptdiff.records import CheckpointId, Problem
from ckptdiff.store.entries import UNREAD_CONFIG
from ckptdiff.store.logged import latest_configs, put_configs, put_cursors
from ckptdiff.store.publish import Publisher
from ckptdiff.store.transaction import Transaction

SEED = re.compile(r"seed", re.IGNORECASE)
HUGGING_FACE = ("huggingface", "hf_trainer", "accelerate", "peft")
Config = dict[str, Setting]
Read = Callable[[File], dict[str, str] | Exception]


def read_configs(
    runs: Sequence[Beside],
    before: Mapping[CheckpointId, Entry],
    cursors: Mapping[tuple[str, str], Cursor],
    publisher: Publisher,
) -> list[Problem]:
    """`before` has the entries as they were before this scan measured. Gives the problems that the files now have."""
    read, now = cache(_read), dict(cursors)
    versions = {each.run: _version(each) for each in runs if each.configs or each.of_steps}
    stored = {run: cursor.version for (run, source), cursor in cursors.items() if source == OF_CONFIGS}
    if changed := [each for each in runs if each.run in versions and stored.get(each.run) != versions[each.run]]:
        latest, configs = latest_configs(publisher.store), dict[tuple[str, int], Config]()
        for each in changed:
            faults: dict[str, Exception] = {}
            known = max((step for step in each.history if before[CheckpointId(each.run, step)].is_stored), default=-1)
            found = _configs(each, latest.get(each.run, {}), known if each.run in latest else -1, read, faults)
            configs |= {(each.run, step): config for step, config in found}
            is_passing = any(isinstance(error, CheckpointError) for error in faults.values())
            now[each.run, OF_CONFIGS] = Cursor(
                run=each.run,
                source=OF_CONFIGS,
                version=AGAIN if is_passing else versions[each.run],
                notes=json.dumps({source: printable(str(error)) for source, error in faults.items()}),
            )

        def change(store: Transaction) -> None:
            put_configs(store, configs)
            put_cursors(store, (now[each.run, OF_CONFIGS] for each in changed))

        publisher.commit(change, reads=[each.run for each in changed])
    # Many runs may share one config, which is one problem.
    problems = {
        file.path: Problem(printable(file.path), each.run, None, None, UNREAD_CONFIG, why)
        for each in runs
        if each.run in versions and (whys := json.loads(now[each.run, OF_CONFIGS].notes))
        for file in _files(each)
        if (why := whys.get(each.source_of(file)))
    }
    return list(problems.values())


def _files(each: Beside) -> list[File]:
    return [*each.configs, *(file for files in each.of_steps.values() for file in files)]


def _version(each: Beside) -> str:
    files = [(each.source_of(file), version_of(file), file in each.shared) for file in _files(each)]
    return xxhash.xxh3_64_hexdigest(ascii(files).encode())


def _configs(
    each: Beside, latest: Config, known: int, read: Read, faults: dict[str, Exception]
) -> Iterator[tuple[int, Config]]:
    """A file that changed holds for the checkpoints after `known`. What a file said stays when it is gone."""
    is_hugging_face = any(entry.layout in HUGGING_FACE for entry in each.history.values())
    for step in sorted({known + 1, *(step for step in each.of_steps if step > known)}):
        contents = {}
        for file in (*each.configs, *each.of_steps.get(step, ())):
            if isinstance(content := read(file), Exception):
                faults[each.source_of(file)] = content
            elif not (is_hugging_face and "model_type" in content):  # each of its checkpoints has that too
                contents[file] = content
        sources = set(map(each.source_of, contents))
        config = {key: setting for key, setting in latest.items() if setting.source not in sources}
        for file, content in contents.items():
            # A seed above several runs is a default, and cannot be that of each.
            source, is_shared = each.source_of(file), file in each.shared
            config |= {
                key: Setting(value, source, is_shared)
                for key, value in content.items()
                if not (is_shared and SEED.search(key))
            }
        if _values(config) != _values(latest):
            yield step, config
        latest = config


def _values(config: Config) -> dict[str, tuple[str, bool]]:
    return {key: (setting.value, setting.is_shared) for key, setting in config.items()}


def _read(file: File) -> dict[str, str] | Exception:
    try:
        return read_config(file)
    except (LogError, CheckpointError) as error:
        return error
