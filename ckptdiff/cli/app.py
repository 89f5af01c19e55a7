"""The commands, under the questions by which `--help` lists them."""

import sys
from contextlib import suppress
from itertools import chain
from typing import Any

import click

from ckptdiff.cli import (
    answers,
    behaviour,
    demo,
    diff,
    gradients,
    inspect,
    labels,
    publish,
    query,
    scan,
    seeds,
    similar,
    verify,
    watch,
)
from ckptdiff.cli.config import config_option
from ckptdiff.cli.options import choice
from ckptdiff.cli.output import printing_messages, warn
from ckptdiff.errors import CkptdiffError


class Commands(click.Group):
    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        longest = max(map(len, self.commands))
        for question, commands in QUESTIONS.items():
            with formatter.section(question):
                formatter.write_dl([
                    (f"{each.name:{longest}}", each.get_short_help_str(formatter.width - longest - 4))
                    for each in commands
                ])  # fmt: skip

    def main(self, *args: Any, **keywords: Any) -> Any:
        try:
            with printing_messages():
                return super().main(*args, **keywords)
        except CkptdiffError as error:
            with suppress(OSError):
                warn(f"ckptdiff: {error}")
            sys.exit(2)

    def invoke(self, ctx: click.Context) -> object:
        try:
            return super().invoke(ctx)
        except click.UsageError as error:
            # As in `ckptdiff check runs/`.
            if error.ctx and error.ctx.command in ASKING and "unexpected extra argument" in error.message:
                way_out = "This reads the store, so run `ckptdiff scan FOLDER` first, and then give no folder."
                raise CkptdiffError(f"{error.message}. {way_out}") from error
            raise
        except BrokenPipeError:
            sys.exit(2)  # click would exit 1, which means a finding


@click.group(cls=Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="ckptdiff", message="%(prog)s %(version)s")
def app() -> None:
    """Compare training checkpoints across runs and seeds.

    \b
    Start with:
      ckptdiff scan runs/     measure every checkpoint under a folder
      ckptdiff summary        see how the runs relate, and what went wrong
    """


@click.group()
def flow() -> None:
    """Scan as a Prefect flow, once or on a schedule.

    \b
    Example:
      ckptdiff flow serve runs/ --cron '0 3 * * *'
    """


@click.command()
@click.argument("shell", type=choice("bash", "zsh", "fish"))
def completion(shell: str) -> None:
    """Print the script that completes commands in a shell.

    \b
    Example:
      eval "$(ckptdiff completion bash)"
    """
    from click.shell_completion import shell_complete

    shell_complete(app, {}, "ckptdiff", "_CKPTDIFF_COMPLETE", f"{shell}_source")


QUESTIONS: dict[str, tuple[click.Command, ...]] = {
    "Measure my runs": (scan.scan, flow, demo.demo),
    "Did anything go wrong": (answers.summary, answers.check, watch.watch, answers.timeline),
    "Which setting is better": (seeds.seeds, seeds.cohorts, labels.label),
    "How do two checkpoints compare": (diff.diff, behaviour.effect, similar.similar, inspect.inspect),
    "What do the gradients look like": (gradients.run, gradients.grads),
    "Take the results elsewhere": (publish.report, publish.plot, query.sql, publish.export, behaviour.average),
    "Upkeep": (verify.verify, labels.forget, completion),
}

ASKING = (answers.summary, answers.check, seeds.seeds, seeds.cohorts, publish.report)

for command in (scan.flow_run, scan.flow_serve):
    flow.add_command(config_option(command))
for command in chain.from_iterable(QUESTIONS.values()):
    app.add_command(command if command is completion else config_option(command))
config_option(app)
