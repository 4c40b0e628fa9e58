"""Prints the operating commands' output: prose wraps, and a suggested command stays on one line."""

from __future__ import annotations

import re
import shlex
import shutil
import textwrap
from collections.abc import Sequence
from datetime import UTC, datetime

import click

from dqgate.terminal import aligned, printable

_WIDEST = 110
_ENDS_IN_COMMAND = re.compile(r"(.*?:) ((?:dqgate|aws) [a-z].*)")


class Page:
    """Writes to the terminal. `profile` and `region`, if given, are added to each suggested command."""

    def __init__(self, profile: str | None, region: str | None, *, err: bool = False) -> None:
        given = {"--profile": profile, "--region": region}
        self._flags = "".join(f" {flag} {shlex.quote(value)}" for flag, value in given.items() if value)
        self._width = min(shutil.get_terminal_size().columns, _WIDEST)
        self._err = err

    def line(self, text: str = "") -> None:
        """Prints text as it is, so it must hold no control characters from a user."""
        click.echo(text, err=self._err)

    def heading(self, text: str) -> None:
        self.line("\n" + click.style(printable(text), bold=True))

    def say(self, text: str, lead: str = "") -> None:
        """Prints wrapped text after `lead`, which may be coloured. Further lines are indented to match."""
        hanging = " " * len(click.unstyle(lead))
        width = max(self._width - len(hanging), 30)
        flat = printable(re.sub(r"\s*[\r\n]\s*", " ", text))
        for part in textwrap.wrap(flat, width, break_long_words=False, break_on_hyphens=False) or [""]:
            self.line((lead + part).rstrip())
            lead = hanging

    def advise(self, text: str, lead: str = "") -> None:
        """Prints dqgate's own sentences, and puts a command that ends one on a line of its own."""
        hanging = " " * len(click.unstyle(lead))
        for sentence in text.splitlines():
            found = _ENDS_IN_COMMAND.fullmatch(sentence)
            self.say(found[1] if found else sentence, lead)
            if found:
                self.line("    " + click.style(printable(found[2]) + self._flags, fg="cyan"))
            lead = hanging

    def table(
        self, rows: Sequence[Sequence[str]], last: Sequence[str], header: Sequence[str] = (), indent: str = ""
    ) -> None:
        """Prints `rows` as they are, in columns, and then `last` as a column of user's text that wraps."""
        titles = [[click.style(title, bold=True) for title in header[:-1]]] if header else []
        leads = [indent + line[:-1] for line in aligned([[*row, "|"] for row in (*titles, *rows)])]
        if header:
            self.line(leads.pop(0) + click.style(header[-1], bold=True))
        for lead, text in zip(leads, last, strict=True):
            self.say(text, lead)


def when(moment: str) -> str:
    return f"{datetime.fromisoformat(moment).astimezone(UTC):%Y-%m-%d %H:%M}"


def span(seconds: float) -> str:
    hours, minutes = divmod(max(0, int(seconds)) // 60, 60)
    if hours >= 48:
        return f"{hours // 24}d"
    return f"{hours}h{minutes:02}m" if hours else f"{minutes}m"


def short_execution(arn: str) -> str:
    """Returns `machine:name` for a Step Functions execution's ARN."""
    return arn.split(":", 6)[-1]


def short_run(run_id: str) -> str:
    """Shortens Glue's 67 characters of run id to enough to tell runs apart."""
    prefix = re.match(r"jr_|dqrun-|", run_id)
    return run_id[: (prefix.end() if prefix else 0) + 8]
