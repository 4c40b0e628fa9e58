"""Internal. Rules on files: their age, size and contents."""

from __future__ import annotations

import hashlib
import re
from collections import Counter
from collections.abc import Callable, Sequence
from datetime import UTC, timedelta, timezone, tzinfo
from typing import Any

from dqgate.dqdl import Rule, Size, Text
from dqgate.dqdl.rule_types import CHECKSUM_LENGTHS, DEFAULT_HASH_ALGORITHM
from dqgate.local.conditions import holds
from dqgate.local.database import EvaluationError
from dqgate.local.patterns import finder
from dqgate.local.rules.base import PASSED, Context, LocalOutcome, Metric, PreparedRule
from dqgate.local.rules.values import condition_of, moment
from dqgate.local.storage import S3, StoredFile
from dqgate_runtime.errors import DqgateError

_MAX_NAMED = 5


def freshness(rule: Rule, context: Context) -> PreparedRule:
    bounds = [
        moment(operand, context.now, _zone(rule.tag("timeZone"))) for operand in condition_of(rule).operands
    ]
    return _compliance(rule, context, _files(rule, context), lambda file: file.modified, bounds)


def size(rule: Rule, context: Context) -> PreparedRule:
    files = _files(rule, context)
    bounds = [operand.value for operand in condition_of(rule).operands if isinstance(operand, Size)]
    prepared = _compliance(rule, context, files, lambda file: file.size, bounds)
    sizes = [file.size for file in files]
    extremes = [_metric(rule, "MinimumFileSize", min(sizes)), _metric(rule, "MaximumFileSize", max(sizes))]
    return PreparedRule(prepared.judge, [*prepared.metrics, *extremes])


def uniqueness(rule: Rule, context: Context) -> PreparedRule:
    """Measures the share of files whose content, and with `matchFileName` whose name, occurs once."""
    files = _files(rule, context)
    sizes = Counter(file.size for file in files)
    alike = [file for file in files if sizes[file.size] > 1]  # the others need no reading
    checksums = dict(zip(alike, _checksums(alike, DEFAULT_HASH_ALGORITHM, context), strict=True))
    contents = Counter(checksums.values())
    names = Counter(file.name for file in files if _is_on(rule, "matchFileName"))
    duplicates = [file for file in files if contents[checksums.get(file, "")] > 1 or names[file.name] > 1]
    ratio = _metric(rule, "FileUniquenessRatio", (len(files) - len(duplicates)) / len(files))
    return PreparedRule(
        lambda: _with_file_names(duplicates, "Repeated", context.judge(ratio, rule.condition)),
        [ratio, _metric(rule, "FileCount", len(files))],
    )


def match(rule: Rule, context: Context) -> PreparedRule:
    algorithm = (rule.tag("hashAlgorithm") or DEFAULT_HASH_ALGORITHM).upper()
    if algorithm not in CHECKSUM_LENGTHS:
        raise EvaluationError(f"`hashAlgorithm` must be one of {', '.join(CHECKSUM_LENGTHS)}.")
    files = _files(rule, context)
    checksums = _checksums(files, algorithm, context)
    by_name = _is_on(rule, "matchFileName")
    if len(rule.arguments) == 2:
        others = _files(rule, context, position=1)
        ours = [
            (checksum, file.name if by_name else "") for checksum, file in zip(checksums, files, strict=True)
        ]
        theirs = [
            (checksum, file.name if by_name else "")
            for checksum, file in zip(_checksums(others, algorithm, context), others, strict=True)
        ]
        surplus = Counter(ours)
        surplus.subtract(theirs)
        mismatched = [file for file, key in zip(files, ours, strict=True) if surplus[key] > 0]
        mismatched += [file for file, key in zip(others, theirs, strict=True) if surplus[key] < 0]
        files, problem = [*files, *others], "Some files have no match on the other side."
    else:
        condition = condition_of(rule)
        if condition.operator.endswith("matches"):
            raise EvaluationError("FileMatch takes a list of checksums, not a pattern.")
        listed = [operand.value.lower() for operand in condition.operands if isinstance(operand, Text)]
        names = Counter(file.name for file in files if by_name)
        mismatched = [
            file
            for file, checksum in zip(files, checksums, strict=True)
            if not holds(condition.operator, checksum, listed) or names[file.name] > 1
        ]
        problem = f"A file's {algorithm} checksum does not fit" + (
            ", or its name repeats." if by_name else "."
        )
    outcome = (
        _with_file_names(mismatched, "At fault", LocalOutcome("Failed", problem)) if mismatched else PASSED
    )
    return PreparedRule(lambda: outcome, [_metric(rule, "FileCount", len(files))])


def _compliance(
    rule: Rule,
    context: Context,
    files: Sequence[StoredFile],
    measure: Callable[[StoredFile], Any],
    bounds: Sequence[Any],
) -> PreparedRule:
    bad = [file for file in files if not holds(condition_of(rule).operator, measure(file), bounds)]
    share = _metric(rule, f"{rule.type}.Compliance", (len(files) - len(bad)) / len(files))
    threshold = None if bad and _is_on(rule, "failFast") else rule.threshold
    return PreparedRule(
        lambda: _with_file_names(bad, "At fault", context.judge(share, threshold)),
        [share, _metric(rule, "FileCount", len(files))],
    )


def _files(rule: Rule, context: Context, position: int = 0) -> list[StoredFile]:
    """Lists the files at the rule's path, or else the data's own, that pass the filters in its tags."""
    if not rule.arguments:
        place = context.dataset(rule.tag("dataFrame") or "primary")
        files, described = list(place.files), place.label
    else:
        described = rule.arguments[position]
        if not described.startswith(S3):
            raise EvaluationError(f"The path `{described}` must start with {S3}.")
        try:
            files = context.storage.list(described)
        except DqgateError as error:
            raise EvaluationError(str(error)) from None

    for step in dict.fromkeys([*(rule.tag("filterOrder") or "").split(","), "recentFiles", "uriRegex"]):
        setting = rule.tag(step)
        if setting is not None and step == "recentFiles":
            if not setting.isdecimal():
                raise EvaluationError("`recentFiles` must be a whole number.")
            files = sorted(files, key=lambda file: file.modified, reverse=True)[: int(setting)]
        elif setting is not None and step == "uriRegex":
            # A search for the guide's `(?!.*\.tmp$).*` would succeed at the end of every path.
            find = finder(f"^{setting}" if setting.startswith("(?!") else setting)
            files = [file for file in files if find(file.uri) is not None]
    if not files:
        raise EvaluationError(f"The rule finds no file to judge in {described}.")
    return files


def _checksums(files: Sequence[StoredFile], algorithm: str, context: Context) -> list[str]:
    for done, file in enumerate(files):
        if (file.uri, algorithm) not in context.checksums:
            context.db.progress.begin("Hashing files", done, len(files))
            digest = hashlib.new(algorithm.replace("-", "").lower(), usedforsecurity=False)
            try:
                with context.storage.open(file) as stream:
                    while chunk := stream.read(1 << 20):
                        digest.update(chunk)
            except (DqgateError, OSError) as error:
                raise EvaluationError(str(error)) from None
            context.checksums[file.uri, algorithm] = digest.hexdigest()
    return [context.checksums[file.uri, algorithm] for file in files]


def _zone(name: str | None) -> tzinfo:
    from zoneinfo import ZoneInfo

    if name is None or name == "Z":
        return UTC
    try:
        if offset := re.fullmatch(r"(?:UTC|GMT)?([+-])(\d\d?)(?::?(\d\d))?", name):
            shift = timedelta(hours=int(offset[2]), minutes=int(offset[3] or 0))
            return timezone(-shift if offset[1] == "-" else shift)
        return ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        raise EvaluationError(f"`{name}` is not a time zone. Write it like America/New_York.") from None


def _is_on(rule: Rule, tag: str) -> bool:
    return (rule.tag(tag) or "").lower() == "true"


def _metric(rule: Rule, name: str, value: float) -> Metric:
    return Metric(f"Dataset.*.{name}", lambda: value, " ".join(rule.arguments))


def _with_file_names(files: Sequence[StoredFile], title: str, outcome: LocalOutcome) -> LocalOutcome:
    if outcome.passed or not files:
        return outcome
    more = f" and {len(files) - _MAX_NAMED} more" if len(files) > _MAX_NAMED else ""
    return LocalOutcome(
        "Failed", f"{outcome.reason} {title}: {', '.join(file.uri for file in files[:_MAX_NAMED])}{more}."
    )
