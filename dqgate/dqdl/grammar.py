"""The grammar of one rule, and of one setting above the rules.

It is looser than DQDL: any rule may have any clause, in any order, with operands of any kind. That way a
mistake is met by `statements`, which knows the rule type and can say what belongs there.
"""

from __future__ import annotations

import difflib
import importlib.util
import sys
from collections.abc import Iterable
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from dqgate.dqdl.source import SourceText, Span
from dqgate.dqdl.tokens import Token
from dqgate.dqdl.words import Classified
from dqgate_runtime.errors import did_you_mean

if TYPE_CHECKING:
    import lark

_GRAMMAR = """
    start: RULE any_of | SETTING (list | mapping | pairs | value)

    ?any_of: all_of (OR all_of)*
    ?all_of: term (AND term)*
    ?term: LPAR any_of RPAR labels?                      -> bracketed
         | TYPE parameter* (condition | where | tag | labels)* -> statement

    parameter: CONNECTOR? (STRING | WORD | CONSTANT)
    where: WHERE STRING
    tag: WITH WORD (condition | listed)
    listed: EQUALS list
    labels: LABELS EQUALS pairs

    condition: (COMPARISON | EQUALS) expression
             | NOT? BETWEEN expression RANGE_AND expression
             | NOT? IN (list | round_list | value)
             | NOT? MATCHES value
    list: LSQB (expression (COMMA expression)*)? RSQB
    round_list: LPAR expression (COMMA expression)* RPAR

    ?expression: operand ((SIGN | TIMES) operand)*
    ?operand: value
            | NOW LPAR RPAR                                   -> now
            | WORD LPAR (expression (COMMA expression)*)? RPAR -> call
            | LPAR expression RPAR                            -> group
    value: SIGN? NUMBER UNIT? | STRING | KEYWORD | CONSTANT | WORD

    pairs: LSQB pair (COMMA pair)* RSQB
    pair: STRING EQUALS STRING
    mapping: LBRACE entry (COMMA entry)* RBRACE
    entry: STRING COLON (value | list)

    %declare RULE SETTING TYPE CONNECTOR STRING WORD CONSTANT NUMBER UNIT KEYWORD NOW
    %declare AND OR RANGE_AND NOT IN BETWEEN MATCHES WHERE WITH LABELS COMPARISON EQUALS SIGN TIMES
    %declare LPAR RPAR LSQB RSQB LBRACE RBRACE COMMA COLON
"""

# What to ask for when the parser is stuck: the first entry whose terminal it could take.
_EXPECTATIONS = {
    "TYPE": "a rule type, such as `IsComplete`",
    "NUMBER": "a value",
    "$END": "a comma or the end of the rule",
    "RANGE_AND": "`and` and the upper bound",
    "COMPARISON": "a condition, such as `= 1` or `>= 0.95`",
    "BETWEEN": "`between`, `in` or `matches`",
    "STRING": "text in double quotes",
    "WORD": "`threshold` or the name of a tag",
    "LSQB": "`[`",
    "COLON": "`:`",
    "EQUALS": "`=`",
    "RSQB": "`,` or `]`",
    "RBRACE": "`,` or `}`",
    "RPAR": "`)`",
}
_CLAUSE_WORDS = ("between", "matches", "where", "with", "threshold", "labels")
_HINTS = {
    "threshold": " Write `with threshold`.",
    "is": " To test for NULL, write `= NULL` or `!= NULL`.",
    "like": " Use `matches` with a regular expression.",
    ";": " Rules are separated by commas.",
}


class ParseTree:
    """One node of the parse tree."""

    def __init__(self, name: str, children: list[ParseTree | Leaf]) -> None:
        self.name = name
        self.children = children
        self.span: Span = (children[0].span[0], children[-1].span[1])

    @property
    def branches(self) -> list[ParseTree]:
        return [child for child in self.children if isinstance(child, ParseTree)]

    def leaves(self, *terminals: str) -> list[Token]:
        return [child.token for child in self.children if isinstance(child, Leaf) and child.type in terminals]

    def leaf(self, *terminals: str) -> Token | None:
        return next(iter(self.leaves(*terminals)), None)


class Leaf:
    """A token in the shape that lark feeds to its parser."""

    def __init__(self, terminal: str, token: Token) -> None:
        self.type = terminal
        self.token = token
        self.span = token.span


@cache
def _parser() -> lark.Lark:
    """Tokens are fed in already classified, so lark's lexer is never run."""
    from lark import Lark

    # Building the parser takes a tenth of a second, so it is kept with the bytecode, and trusted as that is.
    kept = Path(importlib.util.cache_from_source(__file__)).with_suffix(".lark")
    return Lark(
        _GRAMMAR,
        parser="lalr",
        lexer="basic",
        tree_class=ParseTree,
        maybe_placeholders=False,
        cache=not sys.dont_write_bytecode and str(kept),
    )


def parse_tokens(source: SourceText, what: str, tokens: list[Classified]) -> ParseTree:
    """Parses the tokens of a RULE or a SETTING, as `what` says. One start symbol builds faster than two."""
    from lark import UnexpectedToken

    parser: Any = _parser().parse_interactive("")
    end = Token("end", "", (tokens[-1][1].span[1],) * 2)
    previous = tokens[0][1]
    for terminal, token in [(what, tokens[0][1]), *tokens, ("$END", end)]:
        expected = parser.choices()
        try:
            tree: ParseTree = parser.feed_token(Leaf(terminal, token))
        except UnexpectedToken:
            message = _complaint(source, token, previous, _possible(tokens, token, expected))
            raise source.refuse("syntax", token.span, message) from None
        previous = token
    return tree.branches[0]


def _possible(tokens: list[Classified], stuck_at: Token, expected: Iterable[str]) -> set[str]:
    """Narrows what an LALR state says may follow, which holds for any context, to this one."""
    before = [terminal for terminal, token in tokens if token.span < stuck_at.span]
    possible = set(expected)
    if before.count("BETWEEN") > before.count("RANGE_AND") and "RANGE_AND" in possible:
        return {"RANGE_AND"}
    for opener, closer in (("LSQB", "RSQB"), ("LBRACE", "RBRACE"), ("LPAR", "RPAR")):
        if before.count(opener) > before.count(closer) and closer in possible and "NUMBER" not in possible:
            return {closer}
    return possible


def _complaint(source: SourceText, token: Token, previous: Token, possible: set[str]) -> str:
    wanted = next(
        (text for terminal, text in _EXPECTATIONS.items() if terminal in possible), "something else"
    )
    if token.kind == "end" and previous.is_word("matches"):
        return "Expected a pattern in double quotes after `matches`."
    if token.kind == "end":
        return f"Expected {wanted} after `{source.excerpt(previous.span)}`."
    hint = _HINTS.get(token.text.lower(), "") if token.kind != "string" else ""
    if token.kind == "word" and previous.kind == "number" and not hint:
        near = difflib.get_close_matches(token.text.lower(), _CLAUSE_WORDS, n=1, cutoff=0.7)
        hint = did_you_mean(token.text, near) or " The units are minutes, hours, days, and B to TB."
    elif token.kind == "(" and previous.kind == ")":
        hint = " Put a comma, `and` or `or` between two rules."
    elif token.kind == "(" and previous.is_word("not"):
        hint = " DQDL cannot negate a rule. Turn its condition round, as with `!=` or `not in`."
    elif token.kind == "(" and previous.kind == "word":
        hint = ' Parameters follow without parentheses, as in `IsComplete "id"`.'
    elif token.is_word("where") and previous.kind == ")":
        hint = " Put the `where` inside the parentheses of each rule."
    elif token.is_word("null") and previous.is_word("not", "is"):
        hint = _HINTS["is"]
    elif token.kind == "number" and token.text.isdecimal() and "TYPE" in possible:
        hint = " Write numbers with a decimal point, and with no thousands separator."
    elif token.kind == "number" and previous.kind in ("string", "word"):
        near = difflib.get_close_matches(previous.text.lower(), ["between"])
        hint = did_you_mean(previous.text, near) or " A number needs a comparison before it, such as `>=`."
    elif previous.kind == "word" and not previous.is_word(*_CLAUSE_WORDS) and not hint:
        hint = _HINTS.get(previous.text.lower()) or did_you_mean(previous.text, _CLAUSE_WORDS)
    return f"Expected {wanted}, not `{source.excerpt(token.span)}`.{hint}"
