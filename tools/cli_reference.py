"""Writes docs/cli.md from the commands' own help: `python -m tools.cli_reference`."""

from __future__ import annotations

import inspect
import re
from collections.abc import Iterator
from pathlib import Path

import click

from dqgate.cli.main import cli

PAGE = Path(__file__).parents[1] / "docs" / "cli.md"
_INTRODUCTION = """\
# Command line reference

This page is generated from the commands' help by `python -m tools.cli_reference`. The [runbook](runbook.md) says which
command to use when, and [formats](formats.md#the-commands-json) has the keys of their JSON.

| Exit code | Means |
|---|---|
| 0 | Fine. |
| 1 | The answer is no: a gate is closed, the data breaches, a check fails. |
| 2 | The input cannot be used. That includes credentials, the region and a missing permission. |
| 3 | The work could not be finished: no connection, throttling, a failed run, or you declined. |

- Errors go to standard error, with their fix. `DQGATE_DEBUG=1` shows where an unexpected one came from.
- The commands find gates in SSM, so they need no checkout. One command looks at one region. If a contract is deployed
  more than once there, name it by its gate id.
- A command that lets rows through or drops them asks first. With no terminal and no `--yes`, it changes nothing. If a
  run breaches or fails while you decide, letting data through is refused.
- A `TIME` is written `90m`, `2h`, `1h30m` or `7d`. The times that commands print are UTC."""


def commands(group: click.Context | None = None) -> Iterator[click.Context]:
    """Yields the context of each command and subcommand, in the order of the help."""
    group = group or click.Context(cli, info_name="dqgate")
    assert isinstance(group.command, click.Group)
    for name in group.command.list_commands(group):
        command = group.command.get_command(group, name)
        if command and not command.hidden:
            context = click.Context(command, info_name=name, parent=group)
            yield context
            if isinstance(command, click.Group):
                yield from commands(context)


def options(context: click.Context) -> list[click.Option]:
    """Lists the options that a command's help shows, apart from `--help`."""
    return [param for param in context.command.params if isinstance(param, click.Option) and not param.hidden]


def render() -> str:
    """Returns the page as Markdown."""
    contexts = list(commands())
    index = [
        f"| [`{context.info_name}`](#{context.info_name}) | {context.command.get_short_help_str(200)} |"
        for context in contexts
        if context.parent is context.find_root()
    ]
    blocks = [_INTRODUCTION, "\n".join(["| Command | Does |", "|---|---|", *index])]
    for context in contexts:
        blocks += _section(context)
    return "\n\n".join(blocks) + "\n"


def _section(context: click.Context) -> Iterator[str]:
    words = context.command_path.split()[1:]
    yield f"{'#' * (len(words) + 1)} {' '.join(words)}"
    yield f"```\n{' '.join([context.command_path, *context.command.collect_usage_pieces(context)])}\n```"
    for paragraph in inspect.cleandoc(context.command.help or "").split("\n\n"):
        # Click's mark for a paragraph that keeps its line breaks.
        is_verbatim = paragraph.startswith("\b\n")
        yield f"```text\n{inspect.cleandoc(paragraph[1:])}\n```" if is_verbatim else _markdown(paragraph)
    if rows := [_row(option, context) for option in options(context)]:
        yield "\n".join(["| Option | Does |", "|---|---|", *rows])


def _row(option: click.Option, context: click.Context) -> str:
    flags, meaning = option.get_help_record(context) or ("", "")
    cells = (f"`{flags}`", _markdown(" ".join(meaning.split())))
    return "| " + " | ".join(cell.replace("|", r"\|") for cell in cells) + " |"


def _markdown(text: str) -> str:
    """Sets flags as code, and escapes what Markdown would take for emphasis or a tag."""
    parts = re.split(r"(`[^`]*`)", text)
    for index in range(0, len(parts), 2):
        escaped = re.sub(r"([*<$])", r"\\\1", parts[index])
        parts[index] = re.sub(r"(?<![\w-])(--[a-z][a-z-]*)", r"`\1`", escaped)
    return "".join(parts)


if __name__ == "__main__":
    PAGE.write_text(render(), encoding="utf-8")
