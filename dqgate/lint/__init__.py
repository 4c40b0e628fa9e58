"""Finds the traps in a contract: rules that fail on good data, cannot work, or cannot stop anything.

    lint_contract(contract, *, schema=None) -> list[Finding]

`dqgate lint` and synth both call it. docs/rules.md lists each code. The modules are internal.
"""

from dqgate.lint.engine import lint_contract

__all__ = ["lint_contract"]
