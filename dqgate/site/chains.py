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
_NARROWEST_GAP, _WIDEST_GAP = 56, 170
_STUB = 18
_MARGIN = 2
_PADDING = 26
_LETTER = 8.2
_FEWEST_LETTERS, _MOST_LETTERS = 15, 26


@dataclass(frozen=True)
class Box:
    entry: Entry
    x: float
    y: float
    width: float
    letters: int
    """How many fit on a line."""
    more_above: bool
    more_below: bool
    """Whether it has neighbours that are not in the drawing."""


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
        self.above = {
            entry: [by_id[id] for id in dict.fromkeys(entry.above) if id in by_id and id != entry.id]
            for entry in entries
        }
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


def draw(graph: Graph, members: Collection[Entry]) -> Drawing:
    """Lays out connected entries. They are numbered, as is each point at which an arrow passes a column."""
    boxed = dict(enumerate(sorted(members, key=lambda entry: entry.id)))
    numbers = {entry: number for number, entry in boxed.items()}
    edges = [
        (numbers[upper], numbers[low]) for low in numbers for upper in graph.above[low] if upper in numbers
    ]
    ((positions, _, _, found),) = from_edges(edges, vertex_spacing=_ROW, dummy_vertices=True)
    stretches = sorted((int(start), int(end)) for start, end in found or ())

    # The library draws downwards, so its y is a column and its x is a height.
    top = min(across for _, (across, _) in positions)
    heights = {int(point): round(across - top + _MARGIN) for point, (across, _) in positions}
    columns: dict[float, list[int]] = defaultdict(list)
    for point, (_, down) in positions:
        columns[-down].append(int(point))

    boxes, stops, left = [], {}, _STUB
    for _, column in sorted(columns.items()):
        letters = max(_letters(boxed[point]) if point in boxed else 0 for point in column)
        width = round(letters * _LETTER + _PADDING)
        for point in sorted(column, key=heights.__getitem__):
            stops[point] = left, left + width, heights[point] + BOX_HEIGHT / 2
            if entry := boxed.get(point):
                more = (not numbers.keys() >= set(side[entry]) for side in (graph.above, graph.below))
                boxes.append(Box(entry, left, heights[point], width, letters, *more))
        # Steep arrows need room to be told apart.
        steepest = max(
            (abs(heights[start] - heights[end]) for start, end in stretches if start in column), default=0
        )
        left += width + min(max(_NARROWEST_GAP, steepest // 2), _WIDEST_GAP)

    arrows = []
    for route in _routes(stretches, boxed):
        is_blocking = boxed[route[0]].state.word == "Closed" and boxed[route[-1]].state.tone == "blocked"
        arrows.append(_arrow([stops[point] for point in route], is_blocking))
    return Drawing(
        max(box.x + box.width for box in boxes) + _STUB,
        max(heights.values()) + BOX_HEIGHT + _MARGIN,
        boxes,
        sorted(arrows, key=lambda arrow: arrow.is_blocking),
    )


def _routes(stretches: Sequence[tuple[int, int]], boxed: Collection[int]) -> Iterator[list[int]]:
    """Joins the stretches between columns into routes from one box to another."""
    onward = dict(stretches)
    for start, end in stretches:
        if start in boxed:
            route = [start, end]
            while route[-1] not in boxed:
                route.append(onward[route[-1]])
            yield route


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
