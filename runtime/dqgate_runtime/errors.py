"""The errors that dqgate raises on purpose."""

from __future__ import annotations

import difflib
from collections.abc import Iterable


class DqgateError(Exception):
    """The base of every error that dqgate raises on purpose. Its text is written for the user."""


class InputError(DqgateError, ValueError):
    """The input cannot be used as it is. The command line exits with 2."""


class UnfinishedError(DqgateError):
    """The input was fine, but the work could not be finished. The command line exits with 3."""


def did_you_mean(word: str, known: Iterable[str]) -> str:
    """Returns a sentence, with a leading space, that names the nearest of `known`. Empty when none is near."""
    by_lower = {candidate.lower(): candidate for candidate in known}
    nearest = difflib.get_close_matches(word.lower(), by_lower, n=3)
    # `milliseconds` is nearer to `seconds` in its letters, and means `millis`.
    nearest.sort(key=lambda name: name[:1] != word[:1].lower())
    return f" Did you mean `{by_lower[nearest[0]]}`?" if nearest else ""
