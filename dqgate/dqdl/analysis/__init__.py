"""Answers questions about parsed rules, for the plan, lint, diff and `dqgate check` alike.

queries       what a rule names and reads, and what it says about NULL and its metric
ranges        whether any value can meet a set of conditions
java_regex    the tokens of a pattern, or why Java would refuse it
patterns      other spellings of the same pattern
"""
