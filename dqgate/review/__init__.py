"""Compares the meaning of two contracts, for `dqgate diff`.

`claims` breaks rules into small statements about data, and decides whether some of them guarantee
another. `rules` and `compare` turn what was lost or gained into changes.
"""

from dqgate.review.changes import Change, Review
from dqgate.review.compare import compare

__all__ = ["Change", "Review", "compare"]
