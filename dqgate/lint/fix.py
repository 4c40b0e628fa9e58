"""`dqgate lint --fix`: repairs files in place."""

from __future__ import annotations

import codecs
import os
import shutil
import tempfile
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from dqgate.contract.contract import is_bare_rules
from dqgate.dqdl.parser import read_text
from dqgate.errors import ContractError, Location
from dqgate.lint.fix_text import Options, fix_text
from dqgate_runtime.errors import UnfinishedError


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
    from dqgate.contract.yaml_file import read_yaml
    from dqgate.lint.fix_yaml import fix_yaml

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
