"""A run's timeline as lines, or as rows."""

from collections.abc import Iterator, Sequence

from ckptdiff.answers.timeline.events import Event
from ckptdiff.answers.timeline.stretches import MOST_EVENTS, Timeline
from ckptdiff.render.text import table, wrapped
from ckptdiff.wording import counted, percent


def timeline_lines(timeline: Timeline, width: int) -> Iterator[str]:
    first, last = timeline.stretches[0].step, timeline.stretches[-1].step
    span = f"steps {first} to {last}" if last > first else f"at step {first}"
    scope = f"{timeline.run}: {counted(timeline.n_checkpoints, 'checkpoint')}, {span}."
    yield from (line for sentence in (*timeline.verdict, "", scope) for line in wrapped(sentence, width) or [""])
    rows = [
        [
            each.span,
            each.lr,
            each.moved,
            each.moved_per_lr,
            None if each.changed is None else percent(each.changed),
            *each.metrics,
        ]
        for each in timeline.stretches
    ]
    header, *lines = table(["steps", "lr", "moved", "moved/lr", "changed", *timeline.names], rows, digits=4)
    yield header
    steps = sorted({event.step for each in timeline.stretches for event in each.events})
    for stretch, line in zip(timeline.stretches, lines, strict=True):
        yield from _event_lines([event for event in stretch.events if event.step in steps[:MOST_EVENTS]], width)
        yield line + ("  (moved is an estimate)" if stretch.is_estimate else "")
    yield from _event_lines(timeline.later, width)
    if steps[MOST_EVENTS:]:
        yield f"Events from step {steps[MOST_EVENTS]} on are left out. --format csv has them all."


def _event_lines(events: Sequence[Event], width: int) -> Iterator[str]:
    yield from (line for event in events for line in wrapped(f"* {event.text}", width, "  "))
