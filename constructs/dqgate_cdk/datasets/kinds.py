"""What every kind of source and of target provides.

A new kind is a subclass in a file of its own, and a method of `Source` or `Target` that makes it.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from constructs import IConstruct

from dqgate import Contract
from dqgate_cdk.core.locations import CatalogTable, S3Folder
from dqgate_cdk.iam.permissions import Permissions
from dqgate_glue.deployment import DEFAULT_MAX_BYTES, DEFAULT_MAX_FILES, SourceSettings, TargetSettings
from dqgate_runtime.errors import InputError
from dqgate_runtime.plan import Plan


@dataclass(frozen=True, kw_only=True)
class SourceKind(ABC):
    folder: S3Folder | None
    """Where its files lie. S3 Tables keeps them out of sight."""
    table: CatalogTable | None = None
    schema: Mapping[str, str] | None = None
    """The type of each column, if synth knows them."""
    dependencies: Sequence[IConstruct] = ()
    """The constructs that create its table and database."""

    @abstractmethod
    def bind(self, permissions: Permissions, contract: Contract | None = None) -> SourceSettings:
        """Grants reading the source, and returns what the job is told about it.

        `contract` is the one whose batches come from this source. A dataset that is read whole has none.
        """


@dataclass(frozen=True, kw_only=True)
class TargetKind(ABC):
    folder: S3Folder
    """Where its files lie."""
    table: CatalogTable | None = None
    partition_by: tuple[str, ...] = ()

    @abstractmethod
    def bind(self, permissions: Permissions) -> TargetSettings:
        """Grants writing the target, and returns what the job is told about it."""

    @abstractmethod
    def problems(self, plan: Plan, *, reads_text: bool) -> Iterator[str]:
        """Yields each reason why this target cannot keep the contract's promise.

        `reads_text` says that the batches are CSV or JSON, whose columns get their types from the contract.
        """


@dataclass(frozen=True)
class BatchLimits:
    """The `max_files` and `max_bytes` of a source, as the user gave them."""

    max_files: int | None
    max_bytes: int | None

    def __post_init__(self) -> None:
        for name, limit in vars(self).items():
            if limit is not None and (not isinstance(limit, int) or limit < 1):
                raise InputError(f"{name}={limit!r} must be a whole number, 1 or more.")

    def for_batches_of(self, contract: Contract | None) -> tuple[int, int]:
        """Returns both limits with their defaults, or refuses them on a dataset that is always read whole."""
        if contract is None and (self.max_files or self.max_bytes):
            raise InputError(
                "max_files and max_bytes limit the batches of an EtlContract's source. A reference and a "
                "catalog contract's table are read whole, so leave them out."
            )
        return self.max_files or DEFAULT_MAX_FILES, self.max_bytes or DEFAULT_MAX_BYTES
