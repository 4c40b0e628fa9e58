"""The user's own PySpark step between the read and the evaluation."""

from __future__ import annotations

import ast
from dataclasses import dataclass
from os import PathLike
from pathlib import Path

from aws_cdk import aws_s3_assets as s3_assets
from constructs import Construct

from dqgate_cdk.core import assets
from dqgate_runtime.errors import InputError, did_you_mean


@dataclass(frozen=True)
class Transform:
    """Your own PySpark function, which takes the batch as a DataFrame and returns a DataFrame."""

    _entry: str
    _archive: Path

    @staticmethod
    def from_file(path: str | PathLike[str], function: str = "transform") -> Transform:
        """Ships one Python file with the job.

        :param path: The file.
        :param function: The name of the function in it.
        """
        file = Path(path)
        _require_function(file, function)
        return Transform(f"{file.stem}:{function}", assets.archive({file.name: file}))

    @staticmethod
    def from_folder(path: str | PathLike[str], entry: str) -> Transform:
        """Ships every file of a folder with the job.

        :param path: The folder, which the job puts on Python's path.
        :param entry: The function, as `module:function`.
        """
        module, colon, function = entry.partition(":")
        if not colon:
            raise InputError(f"The transform {entry!r} must be written as module:function.")
        stem = Path(path, *module.split("."))
        _require_function(stem / "__init__.py" if stem.is_dir() else stem.with_suffix(".py"), function)
        return Transform(entry, assets.archive(dict(assets.files_under(Path(path)))))

    def bind(self, scope: Construct) -> tuple[str, s3_assets.Asset]:
        """Returns the function's `module:function` and the asset that holds it.

        :meta private:
        """
        return self._entry, s3_assets.Asset(scope, "Transform", path=str(self._archive))


def _require_function(file: Path, function: str) -> None:
    """Checks that the file defines the function. It is not imported, as synth may have no Spark."""
    if not file.is_file() or file.suffix != ".py" or not file.stem.isidentifier():
        raise InputError(f"The transform {file} must be a Python file whose name can be imported.")
    try:
        nodes = list(ast.walk(ast.parse(file.read_bytes(), str(file))))
    except SyntaxError as error:
        raise InputError(f"{file}:{error.lineno}:{error.offset}: {error.msg}") from None
    defined = {node.name for node in nodes if isinstance(node, ast.FunctionDef)}
    defined |= {node.asname or node.name for node in nodes if isinstance(node, ast.alias)}
    defined |= {node.id for node in nodes if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)}
    if function not in defined:
        raise InputError(f"{file} defines no function {function}.{did_you_mean(function, defined)}")
