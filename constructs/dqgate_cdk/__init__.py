"""AWS CDK constructs that enforce a data contract.

What is named here, and `dqgate_cdk.testing`, is public. The other modules are internal.
"""

from dqgate.deployable.contracts import CatalogResults
from dqgate_cdk.contracts.base import ContractBase
from dqgate_cdk.contracts.catalog import CatalogContract
from dqgate_cdk.contracts.etl import EtlContract
from dqgate_cdk.contracts.job import JobContract
from dqgate_cdk.core.props import check_argument_types
from dqgate_cdk.datasets.source import Source
from dqgate_cdk.datasets.target import Target
from dqgate_cdk.datasets.transform import Transform
from dqgate_cdk.gates.imported import Gate
from dqgate_cdk.gates.interface import IGate
from dqgate_cdk.hub.hub import ContractHub
from dqgate_cdk.hub.interface import IContractHub
from dqgate_cdk.project.contract_set import ContractSet
from dqgate_runtime.data.csv_options import CsvOptions

__all__ = [
    "CatalogContract",
    "CatalogResults",
    "ContractBase",
    "ContractHub",
    "ContractSet",
    "CsvOptions",
    "EtlContract",
    "Gate",
    "IContractHub",
    "IGate",
    "JobContract",
    "Source",
    "Target",
    "Transform",
]

check_argument_types(globals()[name] for name in __all__)
