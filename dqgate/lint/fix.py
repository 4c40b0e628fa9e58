"""`dqgate lint --fix`: repairs DQDL in place, alone or inside YAML, and keeps comments and layout as they are."""

from __future__ import annotations

import codecs
import json
import os
import re
import shutil
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from ruamel.yaml import YAML, MappingNode, ScalarNode, SequenceNode
from ruamel.yaml.error import YAMLError

from dqgate.contract.contract import is_bare_rules
from dqgate.contract.yaml_file import read_yaml
from dqgate.dqdl import Ruleset, parser
from dqgate.dqdl.parser import read_text
from dqgate.dqdl.source import Edit, Repair, SourceText
from dqgate.errors import ContractError, Location
from dqgate.lint.context import LintContext, LintedRule
from dqgate.lint.engine import lint
from dqgate.lint.silences import Silences
from dqgate_runtime.errors import UnfinishedError

Shape = Literal["ruleset", "rule", "analyzer"]

# One repair can uncover the next, or stand in its way. No known chain needs half as many rounds.
_MAX_ROUNDS = 12

_PROPERTIES = re.compile(r"\A(?:[&!]\S*\s+)+")
_WHOLE_RULESET = re.compile(r"(?im)^\s*(Rules|Analyzers|AnomalyRules)\s*=\s*\[")


@dataclass(frozen=True)
class Options:
    allowed_types: frozenset[str] = frozenset()
    #: What the user has silenced is as they want it, and is not repaired.
    ignored: Mapping[str, str] = field(default_factory=dict)


def fix_text(text: str, shape: Shape, at: Location, options: Options, around: Silences | None = None) -> str:
    """Repairs DQDL. `around` holds the silences of the file in which the text is embedded."""
    fixed = text
    for _ in range(_MAX_ROUNDS):
        source = SourceText(fixed, at, options.allowed_types)
        ruleset = _read(source, shape)
        context = LintContext(
            at, tuple(map(LintedRule, ruleset.rules)), ruleset.analyzers, ignored=options.ignored
        )
        problems = lint(context, {at.file: around or Silences.read(fixed, at.file)})
        repaired = _apply(fixed, [*source.repairs, *(problem.repair for problem in problems)])
        if repaired == fixed:
            # Past a lost quote or bracket, what looked like code may be the inside of a string.
            return text if any(finding.code == "syntax" for finding in source.findings) else fixed
        fixed = repaired
    return text


def _read(source: SourceText, shape: Shape) -> Ruleset:
    if shape == "rule":
        rule = parser.read_rule(source)
        return Ruleset(rules=(rule,) if rule else ())
    if shape == "analyzer":
        analyzer = parser.read_analyzer(source)
        return Ruleset(analyzers=(analyzer,) if analyzer else ())
    return parser.read_document(source)


def _apply(text: str, repairs: Iterable[Repair]) -> str:
    """Makes each repair that touches no earlier one. The others wait for the next round."""
    taken = bytearray(len(text) + 1)
    edits: list[Edit] = []
    for repair in repairs:
        if not any(1 in taken[edit.span[0] : edit.span[1] + 1] for edit in repair):
            edits += repair
            for start, end in (edit.span for edit in repair):
                taken[start : end + 1] = b"\1" * (end + 1 - start)
    return apply_edits(text, edits)


def apply_edits(text: str, edits: Iterable[Edit]) -> str:
    parts: list[str] = []
    position = 0
    for edit in sorted(edits, key=lambda edit: edit.span):
        parts += text[position : edit.span[0]], edit.text
        position = edit.span[1]
    return "".join(parts) + text[position:]


@dataclass(frozen=True)
class FixedContract:
    text: str
    #: The .dqdl files that it names, from its own folder.
    rule_files: tuple[str, ...]
    #: With what the contract itself allows and silences.
    options: Options


def fix_yaml(text: str, file: str, options: Options) -> FixedContract:
    """Repairs the rules in YAML that the contract's reader takes."""
    root = _compose(text)
    allowed = (node.value for node in _items(_get(root, "allow_rule_types")) if isinstance(node, ScalarNode))
    ignored = {code: node.value for code, node in _entries(_get(root, "lint_ignore")).items()}
    options = Options(
        options.allowed_types | frozenset(allowed),
        {code: reason for code, reason in ignored.items() if isinstance(reason, str)},
    )
    silences = Silences.read(text, file)
    files, edits = [], {}
    for shape, node, in_flow in _scalars(root):
        if shape is None:
            files.append(node.value.strip().replace("\\", "/"))
            continue
        start, end = node.start_mark.index, node.end_mark.index
        span = (end - len(_PROPERTIES.sub("", text[start:end])), end)
        at = Location(file, node.start_mark.line + 1 + (node.style in ("|", ">")))
        scalar = _Scalar(text[span[0] : span[1]], node, in_flow)
        fixed = fix_text(scalar.content, shape, at, options, silences)
        if fixed != scalar.content:
            edits[span] = Edit(span, scalar.holding(fixed))  # An alias names the same span again.
    fixed = apply_edits(text, edits.values())
    return FixedContract(fixed if _compose(fixed) is not None else text, tuple(files), options)


@dataclass(frozen=True)
class _Scalar:
    """Takes the DQDL out of a scalar with its line breaks, and puts it back in the same style."""

    raw: str
    node: Any
    in_flow: bool

    @property
    def content(self) -> str:
        if self.node.style == '"':
            return str(self.node.value)
        if self.node.style == "'":
            return self.raw[1:-1].replace("''", "'")
        if self.node.style:
            return re.sub(f"(?m)^{self._indent}", "", self.raw.partition("\n")[2])
        return self.raw

    def holding(self, content: str) -> str:
        if self.node.style == '"':
            return json.dumps(content, ensure_ascii=False)
        if self.node.style in ("|", ">"):
            return self.raw.partition("\n")[0] + "\n" + re.sub(r"(?m)^(?=[^\r\n])", self._indent, content)
        needs_quotes = re.search(r":\s|\s#", content) or (self.in_flow and re.search(r"[,\[\]{}]", content))
        return "'" + content.replace("'", "''") + "'" if self.node.style or needs_quotes else content

    @property
    def _indent(self) -> str:
        first = re.search(r"\n( *)\S", self.raw)
        return first[1] if first else ""


def _scalars(root: Any) -> Iterator[tuple[Shape | None, Any, bool]]:
    """Yields each scalar that holds DQDL, or with no shape a file's name, and whether it is in flow style."""
    for key in ("rules", "analyzers"):
        section = _get(root, key)
        for item in _items(section):
            node = _get(item, "rule") or _get(item, "file") or item
            if not isinstance(node, ScalarNode):
                continue
            in_flow = any(getattr(holder, "flow_style", False) for holder in (root, section, item))
            if key == "analyzers":
                yield "analyzer", node, in_flow
            elif node is _get(item, "file") or node.value.strip().lower().endswith(".dqdl"):
                yield None, node, in_flow
            else:
                yield "ruleset" if _WHOLE_RULESET.search(node.value) else "rule", node, in_flow


def _compose(text: str) -> Any:
    try:
        return next(iter(YAML(typ="safe", pure=True).compose_all(text)), None)
    except YAMLError:
        return None


def _entries(node: Any) -> dict[str, Any]:
    pairs = node.value if isinstance(node, MappingNode) else ()
    return {key.value: value for key, value in pairs if isinstance(key, ScalarNode)}


def _get(node: Any, key: str) -> Any:
    return _entries(node).get(key)


def _items(node: Any) -> list[Any]:
    return list(node.value) if isinstance(node, SequenceNode) else [] if node is None else [node]


def fix_file(file: str, *, allow_rule_types: Iterable[str] = ()) -> list[str]:
    """Repairs a file, and the .dqdl files that it names. Returns the files that changed."""
    options = Options(frozenset(allow_rule_types))
    try:
        return _fix_rules(file, options) if is_bare_rules(file) else _fix_contract(file, options)
    except ContractError:  # Beyond repair. Linting it afterwards says why.
        return []


def _fix_rules(file: str, options: Options) -> list[str]:
    text, encoding = read_text(file)
    return _save(file, text, fix_text(text, "ruleset", Location(file), options), encoding)


def _fix_contract(file: str, options: Options) -> list[str]:
    text, encoding = read_text(file)
    read_yaml(text, file)  # Refuses what is too large or too deep to walk.
    fixed = fix_yaml(text, file, options)
    changed = _save(file, text, fixed.text, encoding)
    for name in fixed.rule_files:
        path = os.path.normpath(Path(file).parent / name)
        if Path(path).is_file():
            with suppress(ContractError):
                changed += _fix_rules(path, fixed.options)
    return changed


def _save(file: str, old: str, new: str, encoding: str) -> list[str]:
    """Replaces the file in one step, so that a crash cannot leave half of it."""
    if new == old:
        return []
    target = Path(file).resolve()
    try:
        # Python writes UTF-16 and UTF-32 with a byte order mark as little-endian.
        if target.read_bytes().startswith((codecs.BOM_UTF16_BE, codecs.BOM_UTF32_BE)):
            new, encoding = f"\ufeff{new}", f"{encoding}-be"
        with tempfile.TemporaryDirectory(dir=target.parent, prefix=".dqgate-") as folder:
            draft = Path(folder, target.name)
            draft.write_bytes(new.encode(encoding))
            shutil.copymode(target, draft)
            draft.replace(target)
    except OSError as error:
        raise UnfinishedError(f"{file}: cannot be written: {error.strerror}.") from None
    return [file]
