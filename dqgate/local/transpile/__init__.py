"""Translates Spark SQL to DuckDB SQL that gives the same values, of the same types.

Only what a test compares with real Spark is translated. Anything else raises `EvaluationError`, with its name.

    queries        parsing, and SELECT with its tables
    expressions    the walk over an expression
    scope          the names that an expression can refer to
    functions/     Spark's functions, by name
    values         typed SQL, and Spark's conversions, comparisons and arithmetic
"""
