"""Every command that a message or a page advises exists, and takes the flags that it is given."""

import ast
import re
import shlex

import click

from dqgate.cli.main import cli
from tests.support.environment import ROOT

SOURCES = ("constructs", "dqgate", "glue", "lambda", "runtime", "sandbox")
# After a colon or a backtick, where "dqgate" does not begin a sentence.
IN_A_MESSAGE = re.compile(r"(?:: |`)dqgate (?!sets )([a-z]+\b(?:(?!\. )[^`\n])*)")
ON_A_PAGE = re.compile(r"`dqgate ([a-z][^`&]*)[`&]")
IN_A_BLOCK = re.compile(r"^(?:\$ )?dqgate ([a-z].*?)(?: #.*| [|>&].*|\\)?$", re.MULTILINE)


def messages(path):
    """Yields the text of each string, with `X` for what an f-string fills in."""
    nodes = list(ast.walk(ast.parse(path.read_text(encoding="utf-8"))))
    joined = [node for node in nodes if isinstance(node, ast.JoinedStr)]
    parts = {id(part) for node in joined for part in node.values}
    for node in joined:
        yield "".join(part.value if isinstance(part, ast.Constant) else "X" for part in node.values)
    for node in nodes:
        if isinstance(node, ast.Constant) and isinstance(node.value, str) and id(node) not in parts:
            yield node.value


def advised():
    for path in (path for folder in SOURCES for path in (ROOT / folder).rglob("*.py")):
        yield from ((path, line) for text in messages(path) for line in IN_A_MESSAGE.findall(text))
    for path in (ROOT / "README.md", *(ROOT / "docs").glob("*.md")):
        text = path.read_text(encoding="utf-8")
        blocks = re.findall(r"^```(?:sh|console|text)\n(.*?)^```", text, re.DOTALL | re.MULTILINE)
        lines = (*ON_A_PAGE.findall(text), *(line for block in blocks for line in IN_A_BLOCK.findall(block)))
        yield from ((path, line) for line in lines)


def problem_with(line):
    """Returns what the command line would say to it. A mention may leave out the gate, or a flag's value."""
    words = [word.strip(".,()") for word in shlex.split(re.sub(r"[][|']|\\", " ", line).replace('"', " "))]
    command = cli
    while isinstance(command, click.Group) and words:
        if (command := command.get_command(click.Context(command), name := words.pop(0))) is None:
            return f"no command {name}"
    try:
        command.make_parser(click.Context(command, **command.context_settings)).parse_args([*words, "X"])
    except click.UsageError as error:
        return error.format_message()
    return None


def test_each_one_parses():
    found = set(advised())
    problems = [(path.name, line, problem) for path, line in sorted(found) if (problem := problem_with(line))]

    assert len(found) > 150
    assert problems == []


def test_a_command_or_a_flag_that_does_not_exist_is_noticed():
    assert problem_with("undo orders") == "no command undo"
    assert "No such option" in problem_with("run orders --everything")
