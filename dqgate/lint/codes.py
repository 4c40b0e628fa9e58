"""The codes of findings. They are stable, and docs/rules.md lists each."""

#: Raised while reading DQDL. What cannot be read cannot be deployed, so these cannot be silenced.
READING = (
    "constant",
    "encoding",
    "invented-syntax",
    "label",
    "missing-comma",
    "signature",
    "stray-text",
    "syntax",
    "too-large",
    "unknown-rule-type",
)

#: Can be silenced, with a reason.
TRAPS = (
    "always-passes",
    "cannot-stop",
    "checksum-length",
    "column-type",
    "comma-in-name",
    "contradiction",
    "doubled-backslash",
    "duplicate-rule",
    "dynamic-first-run",
    "exclusive-between",
    "file-path",
    "freshness-over-history",
    "function-arguments",
    "idle-threshold",
    "impossible-date",
    "invalid-pattern",
    "invalid-reference",
    "invalid-sql",
    "literal-variable",
    "lost-character",
    "min-score-too-high",
    "min-score-unreachable",
    "needs-rewrite",
    "nested-column",
    "never-passes",
    "not-deployed",
    "not-dqdl",
    "not-dynamic",
    "nothing-to-quarantine",
    "null-fails",
    "operator-precedence",
    "or-in-column-mode",
    "row-mode",
    "suspect-sql",
    "tag-value",
    "threshold-range",
    "undocumented-rule-type",
    "ungrouped-alternatives",
    "unknown-column",
    "unknown-data-type",
    "unknown-function",
    "unknown-metric",
    "unknown-tag",
    "unsupported-clause",
    "untyped-column",
    "word-boundary",
)

#: Text that dqgate reads, and that Glue would refuse as it is written. `--strict` makes these errors.
NOT_AS_WRITTEN = ("needs-rewrite", "not-dqdl")

BAD_IGNORE = "bad-ignore"
