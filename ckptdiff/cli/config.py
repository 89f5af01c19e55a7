"""`--config FILE.toml`: options by the names of their flags, for every command or under `[command]`."""

from pathlib import Path
from typing import Any

import click

from ckptdiff.cli.options import PATH
from ckptdiff.errors import CkptdiffError
from ckptdiff.spelling import nearest
from ckptdiff.typed import read_typed

OF_RULES = ("accept", "rule", "set")


def _load(context: click.Context, _: click.Parameter, path: str | None) -> None:
    """Set the defaults of the command that is being parsed, so that flags still win."""
    path = path or context.meta.get("config")
    if path is None or context.resilient_parsing:
        return
    import tomllib

    context.meta["config"] = path
    try:
        saved = _normalised(tomllib.loads(read_typed(path, "--config")))
    except (ValueError, RecursionError) as error:
        raise CkptdiffError(
            f"--config {path} is not valid TOML: {error}. Put text in quotes, "
            "and in single quotes if it has a backslash."
        ) from error
    for heading in ("tool", "ckptdiff"):  # as in a pyproject.toml
        saved = saved.get(heading, saved)
        if not isinstance(saved, dict):
            raise CkptdiffError(f"--config {path}: {heading} must be a table. Put the options under [tool.ckptdiff].")
    _check(path, saved, context.find_root().command)
    sections = context.command_path.split()[1:]
    values = dict(saved)
    # A flow and `watch` are a scan and a check, so `[scan]` holds for them too, and what `[check]` says of the rules.
    trails = [sections[: depth + 1] for depth in range(len(sections))]
    if sections[:1] in (["flow"], ["watch"]):
        values |= {key: value for key, value in saved.get("check", {}).items() if key.removesuffix("s") in OF_RULES}
        trails.insert(0, ["scan"])
    for trail in trails:
        table = saved
        for name in trail:
            table = table[name] if isinstance(table.get(name), dict) else {}
        values |= table
    defaults = {}
    for key, value in values.items():
        if (option := _options(context.command).get(key)) and (key == "set" or not isinstance(value, dict)):
            defaults[option.name] = _value(Path(path), option, value)
    context.default_map = defaults


def _normalised(table: dict[str, Any]) -> dict[str, Any]:
    return {
        key.strip().lower().lstrip("-").replace("-", "_"): _normalised(value) if isinstance(value, dict) else value
        for key, value in table.items()
    }


def _options(command: Any) -> dict[str, Any]:
    """By each flag's name, and by its plural or singular."""
    names = {flag.lstrip("-").replace("-", "_"): p for p in command.params for flag in (*p.opts, p.name)}
    return (
        {f"{name}s": p for name, p in names.items()} | {name.removesuffix("s"): p for name, p in names.items()} | names
    )


def _all_options(command: Any) -> set[str]:
    return set(_options(command)).union(*map(_all_options, getattr(command, "commands", {}).values()))


def _check(path: str, table: dict[str, Any], command: Any) -> None:
    commands, known = getattr(command, "commands", {}), _all_options(command)
    for key, value in table.items():
        if isinstance(value, dict) and key in commands:
            _check(path, value, commands[key])
        elif key not in known or (isinstance(value, dict) and key != "set"):
            near = nearest(key, sorted(commands if isinstance(value, dict) else known), 1)
            raise CkptdiffError(
                f"--config {path}: {key} is no option here. Did you mean {''.join(near) or 'to leave it out'}?"
            )


def _value(path: Path, option: Any, value: Any) -> Any:
    values = [f"{name}={number}" for name, number in value.items()] if isinstance(value, dict) else value
    values = [str(part) for part in (values if isinstance(values, list) else [values])]
    if any("\0" in part for part in values):
        raise CkptdiffError(f"--config {path}: {option.name} holds a null character. Take it out.")
    if isinstance(option.type, click.Path):  # from the file's own folder, so that cron finds them too
        values = [part if "://" in part else _beside(path, part) for part in values]
    if option.multiple or option.nargs != 1:
        return values
    if len(values) != 1:
        raise CkptdiffError(f"--config {path}: {option.name} takes one value, not a list.")
    return values[0]


def _beside(config: Path, path: str) -> str:
    try:
        return str(config.parent / Path(path).expanduser())
    except RuntimeError as error:
        raise CkptdiffError(
            f"--config {config}: {path} is in the home of no user. Did you mean ~/{path[1:]}?"
        ) from error


config_option = click.option(
    "--config",
    metavar="FILE",
    type=PATH,
    callback=_load,
    is_eager=True,
    expose_value=False,
    help="A TOML file of options, by their flags' names.",
)
