"""Decides what each word of a rule is, since DQDL lets names go unquoted.

`and` alone can join two rules, two parameters or the ends of a range, and a bare word may be a column or,
after a missing comma, the next rule. Settling that here leaves a grammar with no ambiguity.
"""

from __future__ import annotations

import difflib
from collections.abc import Iterator

from dqgate.dqdl.rule_types import RULE_TYPES
from dqgate.dqdl.source import Edit, SourceText
from dqgate.dqdl.tokens import OPENERS, UNITS, Token

#: A token and the terminal of the grammar that it is.
Classified = tuple[str, Token]

#: Rule types that blog posts made up, and what `lint --fix` turns them into.
INVENTED = {"IsPositive": "ColumnValues", "AnomalyDetection": "DetectAnomalies"}

_TYPE_BY_LOWER = {name.lower(): name for name in (*RULE_TYPES, *INVENTED)}
_KEYWORDS = ("between", "in", "not", "matches", "where", "with")
_TERMINALS = {
    **dict.fromkeys((">", ">=", "<", "<=", "!="), "COMPARISON"),
    "=": "EQUALS",
    "+": "SIGN",
    "-": "SIGN",
    "*": "TIMES",
    "/": "TIMES",
    ",": "COMMA",
    ":": "COLON",
    "(": "LPAR",
    ")": "RPAR",
    "[": "LSQB",
    "]": "RSQB",
    "{": "LBRACE",
    "}": "RBRACE",
}
_PARAMETERS = ("STRING", "CONSTANT", "WORD")
_ENDS_A_RULE = (*_PARAMETERS, "TYPE", "NUMBER", "UNIT", "KEYWORD", "RPAR", "RSQB")
_END = Token("end", "", (0, 0))


def type_named(source: SourceText, word: str) -> str | None:
    """Returns the rule type that a word stands for, in any letter case."""
    return word if word in source.allowed_types else _TYPE_BY_LOWER.get(word.lower())


def terminal_of(token: Token) -> str:
    return _TERMINALS.get(token.kind, token.kind.upper())


def classify(source: SourceText, tokens: list[Token]) -> Iterator[list[Classified]]:
    """Yields the one rule in `tokens` or, having reported the missing commas, each of several."""
    rule = _Classifier(source)
    for token, following in zip(tokens, [*tokens[1:], _END], strict=True):
        if rule.is_followed_by_another(token, following):
            end = rule.done[-1][1].span[1]
            message = (
                f"A comma is missing before `{token.text}`. Add it, or quote the word if it is a column."
            )
            certain = type_named(source, token.text) and (following.kind != "end" or rule.starts_line(token))
            source.report("missing-comma", token.span, message, *([Edit((end, end), ",")] if certain else []))
            yield rule.done
            rule = _Classifier(source)
        rule.add(token, following)
    yield rule.done


class _Classifier:
    """Classifies the tokens of one rule, from left to right."""

    def __init__(self, source: SourceText) -> None:
        self.source = source
        self.done: list[Classified] = []
        self.depth = 0
        self.expects_type = True
        self.type = ""
        #: How many parameters the present rule has so far. None once they have ended.
        self.parameters: int | None = None
        self.in_range = False

    @property
    def previous(self) -> str:
        return self.done[-1][0] if self.done else ""

    def add(self, token: Token, following: Token) -> None:
        terminal = self._word(token, following) if token.kind == "word" else terminal_of(token)
        if terminal == "COMMA" and following.kind == "]" and self.previous not in ("LSQB", "COMMA"):
            self.source.respell(token.span, "")
            return
        self.depth += (token.kind in OPENERS.values()) - (token.kind in OPENERS)
        self.expects_type = terminal in ("AND", "OR") or (self.expects_type and terminal == "LPAR")
        self.in_range = terminal == "BETWEEN" or (self.in_range and terminal != "RANGE_AND")
        if terminal == "TYPE":
            self.type, self.parameters = type_named(self.source, token.text) or "", 0
        elif self.parameters is not None and terminal != "CONNECTOR":
            self.parameters = self.parameters + 1 if terminal in _PARAMETERS else None
        self.done.append((terminal, token))

    def is_followed_by_another(self, token: Token, following: Token) -> bool:
        if token.kind != "word" or self.depth or self.previous not in _ENDS_A_RULE or following.kind == "(":
            return False
        if token.is_word(*_KEYWORDS, "and", "or", "of", "labels") or self._lacks_parameters():
            return False
        return self._starts_rule(token, following)

    def starts_line(self, token: Token) -> bool:
        gap = self.source.text[self.done[-1][1].span[1] : token.span[0]]
        return "\n" in gap or "\r" in gap

    def _lacks_parameters(self) -> bool:
        if self.parameters is None:
            return False
        if self.type == "AnomalyDetection":
            return self.parameters == 0
        known = RULE_TYPES.get(self.type)
        return known is not None and all(
            self.parameters < len(signature.parameters) for signature in known.signatures
        )

    def _starts_rule(self, token: Token, following: Token) -> bool:
        name = type_named(self.source, token.text)
        if name == token.text:
            return True
        if following.kind in ("end", ")") and not self.starts_line(token):
            return False
        if name or (self.starts_line(token) and token.text[0].isupper() and self.previous != "WORD"):
            return True
        # A misspelt rule type would otherwise pass for one more column of a key.
        return bool(difflib.get_close_matches(token.text, RULE_TYPES, n=1, cutoff=0.8))

    def _word(self, token: Token, following: Token) -> str:
        word = token.text.lower()
        if self.expects_type:
            return "TYPE"
        if self.previous == "WITH":
            return "WORD"
        if word in _KEYWORDS or (word == "labels" and following.kind == "="):
            return self._keyword(token, word.upper(), word)
        if word == "and" and self.in_range:
            return self._keyword(token, "RANGE_AND", "and", "AND")
        if self.parameters is not None and (
            word == "of" or (word == "and" and self._is_parameter(following))
        ):
            return self._keyword(token, "CONNECTOR", word, word.upper())
        if word in ("and", "or"):
            return self._keyword(token, word.upper(), word, word.upper())
        if self.parameters is not None:
            return "WORD"
        if word in ("null", "empty", "whitespaces_only"):
            return self._keyword(token, "KEYWORD", word.upper(), word)
        if self.previous == "NUMBER" and word in UNITS:
            return "UNIT"
        return self._keyword(token, "NOW", word) if word == "now" and following.kind == "(" else "WORD"

    def _is_parameter(self, token: Token) -> bool:
        if token.kind != "word" or self._lacks_parameters():
            return token.kind in ("string", "constant", "word")
        return not self._starts_rule(token, token)

    def _keyword(self, token: Token, terminal: str, *spellings: str) -> str:
        if token.text not in spellings:
            self.source.respell(token.span, spellings[0])
        return terminal
