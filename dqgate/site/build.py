"""Internal. Writes the site's pages into a folder."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

from dqgate import pages
from dqgate.site import chains, promises
from dqgate.site.entries import Entry, State
from dqgate_runtime.errors import InputError

_WORST_FIRST = ("breached", "blocked", "unknown", "warned", "passed")
_LEGEND = {
    "breached": "closed",
    "blocked": "closed from above",
    "warned": "open, with a caveat",
    "passed": "open",
}
_OWN_MARK = b'<meta name="generator" content="dqgate">'
# The front page has room for this many boxes. The other chains are a click away.
_FRONT_BOXES = 30


class Stoppage(NamedTuple):
    """A gate that is closed for a reason of its own, and those that it closes in turn."""

    cause: Entry
    below: Sequence[Entry]


class Site:
    """The entries, arranged as the templates show them. `as_of` is when a live site's gates were read."""

    def __init__(
        self, entries: Sequence[Entry], title: str, place: str = "", as_of: datetime | None = None
    ) -> None:
        self.title, self.place, self.as_of = title, place, as_of
        self.entries = sorted(
            entries, key=lambda entry: (_urgency(entry), entry.is_new, entry.name.lower(), entry.id)
        )
        self.graph = chains.Graph(self.entries)
        self.by_id = {entry.id: entry for entry in entries}
        self.files = _file_names(entries)
        self.teams = sorted({team for entry in entries for team in entry.owners.everyone}, key=str.lower)
        self.states = Counter(entry.state.word for entry in self.entries)
        self.namesakes = {
            name for name, count in Counter(entry.name for entry in entries).items() if count > 1
        }

    @property
    def tally(self) -> list[tuple[str, str, int]]:
        """Each tone that occurs, with its words and its number of entries."""
        found = Counter(
            (entry.state.tone, _LEGEND.get(entry.state.tone, entry.state.word.lower()))
            for entry in self.entries
        )
        return [(tone, words, count) for (tone, words), count in found.items()]

    @property
    def stoppages(self) -> list[Stoppage]:
        """The root causes, those that close the most gates first."""
        below: dict[Entry, list[Entry]] = {}
        for entry in self.entries:
            if entry.state.word == "Closed":
                # A gate whose cause is not on this site, or has opened meanwhile, stands for itself.
                for cause in self.causes(entry) or [entry]:
                    below.setdefault(cause, []).extend([entry] if cause is not entry else [])
        found = (Stoppage(cause, others) for cause, others in below.items() if others or not cause.is_new)
        return sorted(found, key=lambda stoppage: -len(stoppage.below))

    @property
    def waiting(self) -> list[Entry]:
        """The gates that are closed only until their first run, and close no other."""
        causes = {stoppage.cause for stoppage in self.stoppages}
        return [entry for entry in self.entries if entry.is_new and entry not in causes]

    def causes(self, entry: Entry) -> list[Entry]:
        """Returns the closed gates above this one that are to blame for its state."""
        is_closed_from_above = entry.state.tone == "blocked"
        found = map(self.by_id.get, entry.status.closed_by if entry.status and is_closed_from_above else ())
        return [cause for cause in found if cause and cause.state.word == "Closed"]

    def render(self) -> Iterator[tuple[str, str]]:
        """Yields the path and the text of each page."""
        shared = {"site": self, "box_height": chains.BOX_HEIGHT, "state_of": State.of}
        ordered = sorted(self.graph.chains(), key=lambda chain: min(map(_urgency, chain)))
        drawings = [chains.draw(self.graph, chain) for chain in ordered]
        front = drawings[:1]
        for drawing in drawings[1:]:
            if sum(len(shown.boxes) for shown in (*front, drawing)) > _FRONT_BOXES:
                break
            front.append(drawing)

        yield (
            "index.html",
            pages.render("index.html", **shared, root="", drawings=front, chains=len(drawings)),
        )
        if len(front) < len(drawings):
            yield "chains.html", pages.render("chains.html", **shared, root="", drawings=drawings)
        for entry in self.entries:
            around = self.graph.around(entry)
            page = pages.render(
                "contract.html",
                **shared,
                root="../",
                entry=entry,
                drawing=chains.draw(self.graph, around) if len(around) > 1 else None,
                on_breach=list(promises.on_breach(entry.plan)) if entry.plan else [],
            )
            yield self.files[entry], page


def write(site: Site, folder: Path) -> Path:
    """Writes the pages, removes those of contracts that are gone, and returns the front page's path."""
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is a file. Give --out a folder.")
    rendered = {folder / name: text for name, text in site.render()}
    for path in rendered:
        if path.exists() and not _is_own(path):
            raise InputError(
                f"{path} was not written by dqgate, and would be replaced. Give --out another folder."
            )
    (folder / "contracts").mkdir(parents=True, exist_ok=True)
    for path, text in rendered.items():
        path.write_text(text, encoding="ascii")
    # A page that stayed behind would go on saying that its gate is open.
    for path in (*folder.glob("chains.html"), *folder.glob("contracts/*.html")):
        if path not in rendered and _is_own(path):
            path.unlink()
    return folder / "index.html"


def _is_own(path: Path) -> bool:
    with path.open("rb") as file:
        return _OWN_MARK in file.read(200)


def _urgency(entry: Entry) -> int:
    return _WORST_FIRST.index(entry.state.tone) if entry.reading else len(_WORST_FIRST)


def _file_names(entries: Sequence[Entry]) -> dict[Entry, str]:
    """Names each page after its entry, in a way that is safe in an address and on a disk that ignores case."""
    taken: Counter[str] = Counter()
    names = {}
    for entry in sorted(entries, key=lambda entry: entry.id):
        stem = re.sub(r"[^a-z0-9_-]", "_", entry.id.lower())[:100]
        taken[stem] += 1
        names[entry] = f"contracts/{stem}{f'.{taken[stem]}' * (taken[stem] > 1)}.html"
    return names
