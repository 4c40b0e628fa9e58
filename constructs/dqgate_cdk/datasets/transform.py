"""The user's own PySpark step between the read and the evaluation."""

from __future__ import annotations

from dataclasses import dataclass
from os import PathLike
from pathlib import Path

from aws_cdk import aws_s3_assets as s3_assets
from constructs import Construct

from dqgate.deployable.datasets import require_entry, require_function
from dqgate_cdk.core import assets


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
        require_function(file, function)
        return Transform(f"{file.stem}:{function}", assets.archive({file.name: file}))

    @staticmethod
    def from_folder(path: str | PathLike[str], entry: str) -> Transform:
        """Ships every file of a folder with the job.

        :param path: The folder, which the job puts on Python's path.
        :param entry: The function, as `module:function`.
        """
        require_entry(Path(path), entry)
        return Transform(entry, assets.archive(dict(assets.files_under(Path(path)))))

    def bind(self, scope: Construct) -> tuple[str, s3_assets.Asset]:
        """Returns the function's `module:function` and the asset that holds it.

        :meta private:
        """
        return self._entry, s3_assets.Asset(scope, "Transform", path=str(self._archive))
