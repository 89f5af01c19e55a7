"""Which parameter is each optimizer slot, when only order and shape are known?

Scripts filter `model.parameters()` into groups, so each group is a subsequence of the parameters, and
none is in two groups. A slot is named only if every assignment that obeys this gives it the same name.
"""

from collections import Counter
from collections.abc import Sequence

from ckptdiff.formats.tensors import Shape

Wanted = Sequence[Shape | None]  # a group's shapes; None, a slot with no state, fits anything
Assignment = list[list[int | None]]  # for each slot of each group, the parameter's index if it is certain

MOST_WORK = 20_000_000


def by_order(shapes: Sequence[Shape], groups: Sequence[Wanted], allowed: Sequence[set[int]] = ()) -> Assignment | None:
    """None if no assignment exists, which shows that the script did not follow the habit.

    A slot is certain when fitting its group as early and as late as possible puts it in the same place.
    What one group certainly has is then taken from the others, until nothing more follows.
    """
    spare = Counter(shapes)
    spare.subtract(shape for group in groups for shape in group if shape is not None)
    if min(spare.values(), default=0) < 0 or sum(map(len, groups)) > len(shapes):
        return None
    owners: dict[int, int] = {}
    assignment: Assignment = [[None] * len(group) for group in groups]
    for _ in range(MOST_WORK // max(1, len(groups) * len(shapes))):
        known = len(owners)
        for g, group in enumerate(groups):
            free = [i for i in range(len(shapes)) if owners.get(i, g) == g and (not allowed or i in allowed[g])]
            early, late = _fit(shapes, group, free), _fit(shapes, group[::-1], free[::-1])[::-1]
            if len(early) < len(group):
                return None
            assignment[g] = [a if a == b else None for a, b in zip(early, late, strict=True)]
            owners |= {i: g for i in assignment[g] if i is not None}
        if len(owners) == known:
            return assignment
    return None


def by_shape(shapes: Sequence[Shape], groups: Sequence[Wanted]) -> Assignment:
    """With the order unknown, only a shape that one parameter and one slot have is certain."""
    wanted = Counter(shape for group in groups for shape in group if shape is not None)
    held = Counter(shapes)
    # State that fits no weight shows that the tensors were fused or reshaped on saving: trust nothing.
    trusted = wanted <= held
    only = {shape: i for i, shape in enumerate(shapes) if trusted and held[shape] == 1}
    return [[None if shape is None else only.get(shape) for shape in group] for group in groups]


def _fit(shapes: Sequence[Shape], group: Wanted, free: Sequence[int]) -> list[int]:
    taken: list[int] = []
    for i in free:
        if len(taken) < len(group) and group[len(taken)] in (None, shapes[i]):
            taken.append(i)
    return taken
