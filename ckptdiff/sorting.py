"""Sort keys under which the numbers in a text count by their value."""

import re


def natural(text: str) -> list[tuple[int, str]]:
    """A sort key under which `seed2` comes before `seed10`."""
    return [(len(part), part) if i % 2 else (0, part) for i, part in enumerate(re.split(r"([0-9]+)", text))]


def by_value(text: str) -> list[tuple[float, str]]:
    """A sort key for settings, under which `lr=5e-4` comes before `lr=0.0015`, and that before `lr=0.01`."""
    parts = re.split(r"([0-9]+(?:\.[0-9]+)?(?:e-?[0-9]+)?)", text)
    return [(float(part), part) if i % 2 else (0, part) for i, part in enumerate(parts)]
