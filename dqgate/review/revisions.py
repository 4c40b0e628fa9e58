"""Reads files as they were at a git revision, without touching the work tree."""

from __future__ import annotations

import os
import subprocess
import tempfile
from functools import cache
from pathlib import Path

from dqgate.contract.reader import read_file
from dqgate_runtime.errors import InputError, UnfinishedError


def _git(folder: Path, *arguments: str, stdin: bytes = b"") -> subprocess.CompletedProcess[bytes]:
    try:
        return subprocess.run(
            ["git", "-C", folder, *arguments], input=stdin, capture_output=True, check=False
        )
    except FileNotFoundError:
        raise UnfinishedError("Comparing with a revision needs git, which is not on the PATH.") from None


class Revision:
    def __init__(self, name: str, near: Path) -> None:
        """Finds a revision. `near` is any path in the repository, whether or not it still exists."""
        self.name = name
        folder = next(parent for parent in (near.resolve(), *near.resolve().parents) if parent.is_dir())
        top = _git(folder, "rev-parse", "--show-toplevel")
        if top.returncode:
            raise InputError(f"`{name}` is no file, and git says of {folder}: {top.stderr.decode().strip()}")
        self._root = Path(top.stdout.decode().rstrip("\n")).resolve()
        commit = _git(
            self._root, "rev-parse", "--verify", "--quiet", "--end-of-options", f"{name}^{{commit}}"
        )
        if commit.returncode and name == "HEAD":  # Before the first commit, every contract is new.
            commit = _git(self._root, "hash-object", "-t", "tree", "--stdin")
        if commit.returncode:
            raise InputError(
                f"`{name}` is neither a file nor a git revision. In a shallow clone, fetch it first."
            )
        self._commit = commit.stdout.decode().strip()
        self._blob = cache(self._read_blob)
        self._submodule = cache(self._read_submodule)

    def files_under(self, folder: Path) -> list[Path]:
        """Returns what the folder held then, and what git sees in it now."""
        inside = self._relative(folder)
        then = _git(self._root, "ls-tree", "-rz", "--name-only", self._commit, "--", inside)
        now = _git(self._root, "ls-files", "-z", "--cached", "--others", "--exclude-standard", "--", inside)
        names = {
            name for name in (then.stdout + now.stdout).decode(errors="surrogateescape").split("\0") if name
        }
        return [folder / Path(name).relative_to(inside) for name in sorted(names)]

    def files_gone(self) -> list[Path]:
        """Returns what the repository held then, and has since lost or moved."""
        listed = _git(
            self._root, "diff", "-z", "--name-only", "--no-renames", "--diff-filter=D", self._commit, "--"
        )
        names = filter(None, os.fsdecode(listed.stdout).split("\0"))
        return [Path(os.path.relpath(self._root / name)) for name in names]

    def has(self, path: Path) -> bool:
        return self._blob(path) is not None

    def covers(self, path: Path) -> bool:
        """Tells whether a path lies in the repository."""
        return _whole(path).is_relative_to(self._root)

    def read(self, path: Path) -> str:
        """Returns a file's text. One that git never holds has only the present version."""
        data = self._blob(path) if self.covers(path) else None
        if data is None:
            # As an error, a generated file of rules would keep its contract from ever being compared.
            if not self.covers(path) or self._ignores(path):
                return read_file(path)
            raise InputError(f"{path} does not exist at {self.name}.")
        # Through a file, so that both sides are decoded and limited by the same code.
        with tempfile.TemporaryDirectory() as folder:
            copy = Path(folder, path.name)
            copy.write_bytes(data)
            try:
                return read_file(copy)
            except InputError as error:
                raise InputError(str(error).replace(str(copy), str(path))) from None

    def _ignores(self, path: Path) -> bool:
        return not _git(self._root, "check-ignore", "--quiet", "--", self._relative(path)).returncode

    def _read_blob(self, path: Path) -> bytes | None:
        request = f"{self._commit}:{self._relative(path)}\n".encode(errors="surrogateescape")
        answer = _git(self._root, "cat-file", "--batch=%(objecttype)", "--follow-symlinks", stdin=request)
        kind, _, data = answer.stdout.partition(b"\n")
        if kind == b"blob":
            return data[:-1]
        # Git follows neither a path nor a link into a submodule.
        real = path.resolve() if kind.startswith(b"dangling") else _whole(path)
        for folder in reversed(real.parents):
            if (
                self._root in folder.parents
                and (folder / ".git").exists()
                and (inner := self._submodule(folder))
            ):
                return inner._blob(real)
        return None

    def _read_submodule(self, folder: Path) -> Revision | None:
        """Returns the commit that a submodule was at, or None if the folder was not one."""
        entry = _git(self._root, "ls-tree", self._commit, "--", self._relative(folder)).stdout.split()
        if entry[1:2] != [b"commit"]:
            return None
        commit = entry[2].decode()
        try:
            return Revision(commit, folder)
        except InputError:  # which would pass for an error in the old contract
            raise UnfinishedError(
                f"The submodule {folder} lacks the commit that it had at {self.name}. "
                f"Run `git fetch origin {commit}` in it."
            ) from None

    def _relative(self, path: Path) -> str:
        if not self.covers(path):
            raise InputError(f"{path} is outside the git repository {self._root}.")
        return _whole(path).relative_to(self._root).as_posix()


def _whole(path: Path) -> Path:
    """Resolves a path, but not a link to a file, which may have led elsewhere at the revision."""
    return path.resolve() if path.is_dir() else path.parent.resolve() / path.name
