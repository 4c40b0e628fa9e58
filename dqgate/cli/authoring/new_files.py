"""Internal. Writes what a command made, and replaces nothing unless asked to."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path

from dqgate_runtime.errors import InputError


def write_new_files(files: Mapping[Path, str], *, force: bool) -> None:
    """Writes none of them if any is in the way."""
    in_the_way = [str(path) for path in files if path.exists() or path.is_symlink()]
    if in_the_way and not force:
        raise InputError(
            f"Nothing was written, because this exists: {', '.join(in_the_way)}. --force replaces it."
        )
    for path, text in files.items():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, encoding="utf-8", newline="\n")
