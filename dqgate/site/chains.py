"""Internal. Finds the chains among the site's entries, and lays each out from left to right."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice, zip_longest

from fast_sugiyama import from_edges

from dqgate.site.entries import Entry

# More boxes than this cannot be taken in at once, so a larger chain is drawn in parts.
MAX_BOXES = 24

BOX_HEIGHT = 46
_ROW = 60
_GAP = 52
_MARGIN = 2
_PADDING = 26
_LETTER = 7.6
_FEWEST_LETTERS, _MOST_LETTERS = 12, 26


@dataclass(frozen=True)
class Box:
    entry: Entry
    x: float
    y: float
    width: float
    letters: int
    """How many fit on a line."""


@dataclass(frozen=True)
class Arrow:
    path: str
    tip: tuple[float, float]
    is_blocking: bool
    """Whether it leads from a closed gate to one that is closed from above."""


@dataclass(frozen=True)
class Drawing:
    width: float
    height: float
    boxes: Sequence[Box]
    arrows: Sequence[Arrow]


class Graph:
    """The entries, and which is above which."""

    def __init__(self, entries: Sequence[Entry]) -> None:
        by_id = {entry.id: entry for entry in entries}
        self.above = {entry: [by_id[id] for id in entry.above if id in by_id] for entry in entries}
        self.below: dict[Entry, list[Entry]] = {entry: [] for entry in entries}
        for entry, uppers in self.above.items():
            for upper in uppers:
                self.below[upper].append(entry)

    def chains(self) -> list[list[Entry]]:
        """Returns each set of connected entries, in parts if it is large."""
        neighbours = {entry: [*self.above[entry], *self.below[entry]] for entry in self.above}
        chains: list[list[Entry]] = []
        seen: set[Entry] = set()
        for entry in neighbours:
            if neighbours[entry] and entry not in seen:
                chain = [entry, *_reach(entry, neighbours)]
                seen.update(chain)
                chains += [chain] if len(chain) <= MAX_BOXES else self._parts(chain)
        return chains

    def around(self, entry: Entry) -> list[Entry]:
        """Returns the entry, and the nearest of those above and below it."""
        in_turns = zip_longest(_reach(entry, self.above), _reach(entry, self.below))
        nearest = (other for pair in in_turns for other in pair if other)
        return list(dict.fromkeys([entry, *islice(nearest, MAX_BOXES - 1)]))

    def draw(self, members: Collection[Entry]) -> Drawing:
        entries = sorted(members, key=lambda entry: entry.id)
        numbers = {entry: number for number, entry in enumerate(entries)}
        edges = [
            (numbers[upper], numbers[low]) for low in entries for upper in self.above[low] if upper in numbers
        ]
        return _lay_out(entries, edges)

    def _parts(self, chain: Sequence[Entry]) -> list[list[Entry]]:
        """Covers every arrow of a chain with small, connected parts. An entry can be in several.

        Each entry comes with those directly above it, and joins the part with which it has most in common.
        """
        parts: list[dict[Entry, None]] = []
        for entry in chain:
            uppers = self.above[entry]
            for start in range(0, len(uppers), MAX_BOXES - 1):
                group = dict.fromkeys([entry, *uppers[start : start + MAX_BOXES - 1]])
                fitting = [part for part in parts if group.keys() & part and len(part | group) <= MAX_BOXES]
                if fitting:
                    max(fitting, key=lambda part: len(group.keys() & part)).update(group)
                else:
                    parts.append(group)
        return [list(part) for part in parts]


def _reach(start: Entry, steps: Mapping[Entry, Sequence[Entry]]) -> Iterator[Entry]:
    """Yields all that the steps lead to, the nearest first."""
    queue, seen = [start], {start}
    for entry in queue:
        for other in steps[entry]:
            if other not in seen:
                seen.add(other)
                queue.append(other)
                yield other


def _lay_out(entries: Sequence[Entry], edges: Sequence[tuple[int, int]]) -> Drawing:
    """Places a connected graph. The library adds a numbered point wherever an arrow passes a column."""
    ((positions, _, _, stretches),) = from_edges(edges, vertex_spacing=_ROW, dummy_vertices=True)
    boxed = dict(enumerate(entries))
    # The library draws downwards, so its y is a column and its x is a height.
    columns: dict[float, list[tuple[float, int]]] = defaultdict(list)
    for point, (height, level) in positions:
        columns[-level].append((height, int(point)))

    top = min(height for _, (height, _) in positions)
    boxes: list[Box] = []
    ends: dict[int, tuple[float, float, float]] = {}
    left: float = _MARGIN
    for _, column in sorted(columns.items()):
        letters = max(_letters(boxed[point]) if point in boxed else 0 for _, point in column)
        width = round(letters * _LETTER + _PADDING)
        for height, point in sorted(column):
            y = round(height - top + _MARGIN)
            ends[point] = left, left + width, y + BOX_HEIGHT / 2
            if point in boxed:
                boxes.append(Box(boxed[point], left, y, width, letters))
        left += width + _GAP

    onward = {int(start): int(end) for start, end in stretches or () if start not in boxed}
    arrows = []
    for start, end in sorted((int(start), int(end)) for start, end in stretches or () if start in boxed):
        route = [start, end]
        while route[-1] not in boxed:
            route.append(onward[route[-1]])
        is_blocking = boxed[start].state.word == "Closed" and boxed[route[-1]].state.tone == "blocked"
        arrows.append(_arrow([ends[point] for point in route], is_blocking))
    height = max(middle for _, _, middle in ends.values()) + BOX_HEIGHT / 2 + _MARGIN
    return Drawing(left - _GAP + _MARGIN, height, boxes, sorted(arrows, key=lambda arrow: arrow.is_blocking))


def _arrow(stops: Sequence[tuple[float, float, float]], is_blocking: bool) -> Arrow:
    """Curves from column to column, and runs straight through each on the way. A stop is (left, right, middle)."""
    _, x, y = stops[0]
    path = f"M{x:g} {y:g}"
    for left, right, middle in stops[1:]:
        bend = (x + left) / 2 - 3
        path += f"H{x:g}C{bend:g} {y:g} {bend:g} {middle:g} {left - 6:g} {middle:g}"
        x, y = right, middle
    return Arrow(path, (stops[-1][0], y), is_blocking)


def _letters(entry: Entry) -> int:
    under = 0 if entry.reading else round(0.85 * len(entry.table or ""))
    return min(max(_FEWEST_LETTERS, len(entry.name), under), _MOST_LETTERS)
