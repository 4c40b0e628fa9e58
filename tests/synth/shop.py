"""A small stack to which each test adds what it is about."""

from aws_cdk import Stack
from aws_cdk import aws_s3 as s3
from aws_cdk import aws_stepfunctions as sfn

from dqgate_cdk import CatalogContract, EtlContract, Source, Target
from tests.support.apps import contract, new_app, synthesized


class Shop(Stack):
    def __init__(self, app=None, id="Shop", *, lake="shop-lake", **props):
        super().__init__(app or new_app(), id, **props)
        self.bucket = s3.Bucket.from_bucket_name(self, "Lake", lake)

    def etl(self, id="Orders", **props):
        defaults = {
            "contract": contract(),
            "source": Source.s3(self.bucket, f"landing/{id.lower()}/"),
            "target": Target.iceberg(database="sales", table=id.lower(), bucket=self.bucket),
        }
        return EtlContract(self, id, **(defaults | props))

    def catalog(self, id="Customers", **props):
        defaults = {
            "contract": contract(name="customers", on_failure="halt_downstream"),
            "table": self.table("customers"),
        }
        return CatalogContract(self, id, **(defaults | props))

    def table(self, name):
        return Source.table(database="sales", table=name, bucket=self.bucket, prefix=name)

    def machine(self, id="Reports", chain=None, **props):
        body = sfn.DefinitionBody.from_chainable(chain or sfn.Pass(self, f"{id}Work"))
        return sfn.StateMachine(self, id, definition_body=body, **props)

    def assembly(self):
        return synthesized(self.node.root)
