"""The Spark functions that `dqgate check` can run. A test compares each of them with Spark."""

from __future__ import annotations

from collections.abc import Iterable

from dqgate.local.database import EvaluationError
from dqgate.local.transpile.functions import arrays, conditionals, numbers, strings, times
from dqgate.local.transpile.functions.table import FunctionTable
from dqgate.local.transpile.scope import Scope
from dqgate.local.transpile.values import Value

SCALARS = FunctionTable(
    entry for module in (arrays, conditionals, numbers, strings, times) for entry in module.FUNCTIONS.items()
)


def call(name: str, scope: Scope, arguments: Iterable[Value]) -> Value:
    if name not in SCALARS:
        raise EvaluationError(
            f"The function `{name}` cannot be run locally: it is not among those that dqgate has compared with Spark."
        )
    values = list(arguments)
    if len(values) not in SCALARS[name].counts:
        raise EvaluationError(f"The function `{name}` cannot be run locally with {len(values)} arguments.")
    try:
        return SCALARS[name].translate(scope, *values)
    except EvaluationError as error:
        raise EvaluationError(f"In `{name}`: {error}") from None
