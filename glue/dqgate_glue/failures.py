"""Says why a run failed, with rule text, names and numbers, but never a row's values."""

from __future__ import annotations

import logging
import re
import traceback
from collections.abc import Iterator
from contextlib import contextmanager

from botocore.exceptions import BotoCoreError, ClientError
from pyspark.errors import AnalysisException

from dqgate_runtime.errors import DqgateError
from dqgate_runtime.gate.record import VerdictSummary, clipped

log = logging.getLogger(__name__)

_LISTED_RULES = 10

_FATES = {
    "refuse": "No row was written",
    "hold": "Nothing landed, and a copy is in the holding table",
    "keep_branch": "Nothing was published, and the rows are on their branch",
}
_JAVA_ERROR = re.compile(
    r"^(?:: |Caused by: )?(?:[a-z][a-z0-9]*\.){2,}([A-Z]\w*(?:Exception|Error))\b(?:: (.*))?", re.M
)
_SPARK_CLASS = re.compile(r"(?:^|Exception: )\[([A-Z][A-Z_.]+)\]")
_DENIAL = re.compile(r"is not authorized to perform: ([a-z0-9]+:[A-Z]\w+)")
_LONGEST_CAUSE = 300

# Errors whose messages are about code, files, the network or memory, and so cannot quote a row.
_PYTHON_ERRORS_WITHOUT_ROWS = (ImportError, NameError, AttributeError, SyntaxError, MemoryError)
_JAVA_ERRORS_WITHOUT_ROWS = re.compile(
    "(EOF|Zip|FileNotFound|ClassNotFound|UnknownHost|Connect|Socket(Timeout)?|SdkClient|(Amazon)?S3|Glue|Kms"
    "|AccessDenied|Forbidden|NotFound|NoSuch(Table|Namespace|Key|Bucket)|EntityNotFound|Commit(Failed|StateUnknown)"
    ")Exception|(OutOfMemory|StackOverflow|NoClassDefFound|NoSuchMethod)Error"
)
_CAUSES_WITHOUT_ROWS = re.compile(
    r"No space left on device|ExecutorLostFailure|Illegal Parquet type: [\w(), ]+"
    r"|Total size of serialized results .*? is bigger than spark\.driver\.maxResultSize"
)
# Spark finds these before it reads a row. What follows can list columns, and a record may have been taken for a header.
_ANALYSIS = re.compile(r"(?:\[[A-Z_.]+\] )?(.*?)(?: Did you mean| SQLSTATE|;|\n|$)")


class Progress:
    """The step that a run has reached, for its log and for the message if it fails."""

    def __init__(self) -> None:
        self.step = "starting"

    def begin(self, step: str) -> None:
        self.step = step
        log.info("Now %s.", step)


def breach_message(contract: str, summary: VerdictSummary) -> str:
    rules = [
        f"{clipped(rule.rule, 200)} ({rule.severity}{', in error' if rule.outcome == 'Error' else ''})"
        for rule in summary.failed_rules[:_LISTED_RULES]
    ]
    if summary.failed_count > len(rules):
        rules.append(f"and {summary.failed_count - len(rules)} more")
    return " ".join(
        (
            f"Contract {contract} is breached. Failed rules: {'; '.join(rules)}.",
            *summary.causes,
            f"{_FATES[summary.disposition]} (batch {summary.batch_id}).",
        )
    )


def without_values(error: Exception) -> str:
    """Describes an error by its kinds, and by its message too unless that could quote a row."""
    if isinstance(error, DqgateError | ClientError | BotoCoreError):
        return str(error)
    text = str(error)
    root_class, root_message = (_JAVA_ERROR.findall(text) or [("", "")])[-1]
    kinds = [type(error).__name__, root_class, *_SPARK_CLASS.findall(text)[:1]]
    named = ", ".join(
        dict.fromkeys(kind for kind in kinds if kind and (kind != "Py4JJavaError" or not root_class))
    )

    if denial := _DENIAL.search(text):
        cause = f"{denial[1]} was denied"
    elif known := _CAUSES_WITHOUT_ROWS.search(text):
        cause = known[0]
    elif isinstance(error, _PYTHON_ERRORS_WITHOUT_ROWS):
        cause = text
    elif isinstance(error, AnalysisException):
        cause = _ANALYSIS.findall(text)[0]
    else:
        cause = root_message if _JAVA_ERRORS_WITHOUT_ROWS.fullmatch(root_class) else ""
    return f"{named}: {clipped(cause, _LONGEST_CAUSE)}" if cause else named


def stack_of(error: Exception) -> str:
    return "".join(traceback.format_tb(error.__traceback__))


@contextmanager
def tolerated(task: str) -> Iterator[None]:
    """Logs a failure and goes on. Only for work on which no verdict and no row depends."""
    try:
        yield
    except Exception as error:
        log.warning("Could not %s: %s", task, without_values(error))
