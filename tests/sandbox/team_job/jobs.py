"""A stack with one job of a team's own, whose script each test writes."""

import textwrap

from aws_cdk import Stack
from aws_cdk import aws_glue as glue
from aws_cdk import aws_iam as iam
from aws_cdk import aws_s3 as s3
from aws_cdk import aws_stepfunctions as sfn

from dqgate_cdk import JobContract
from tests.support.apps import contract, new_app

BOOKMARKS = {"--job-bookmark-option": "job-bookmark-enable"}
PREAMBLE = """
import sys
from awsglue.context import GlueContext
from awsglue.dynamicframe import DynamicFrame
from awsglue.utils import getResolvedOptions
from pyspark import SparkContext

context = GlueContext(SparkContext.getOrCreate())
spark = context.spark_session
def argument(name):
    return getResolvedOptions(sys.argv, [name])[name]
"""


class TeamStack(Stack):
    def __init__(self, folder, script, preamble=PREAMBLE, **job_props):
        super().__init__(new_app(), "Team")
        path = folder / "script.py"
        path.write_text(preamble + textwrap.dedent(script))
        self.lake = s3.Bucket(self, "Lake", bucket_name="team-lake")
        role = iam.Role(self, "Role", assumed_by=iam.ServicePrincipal("glue.amazonaws.com"))
        self.lake.grant_read_write(role)
        self.role = role
        self.job = glue.PySparkEtlJob(
            self,
            "Job",
            role=role,
            script=glue.Code.from_asset(str(path)),
            glue_version=glue.GlueVersion.V5_0,
            **job_props,
        )

    def allowing_glue(self):
        """Gives the role what a team's own quality node and catalog calls need."""
        actions = ["glue:*", "cloudwatch:*", "s3:Get*"]
        self.role.add_to_policy(iam.PolicyStatement(actions=actions, resources=["*"]))
        return self

    def add(self, name, keys, **props):
        return JobContract(self, name, contract=contract(name=name, **keys), job=self.job, **props)

    def machine(self, name, chain):
        return sfn.StateMachine(self, name, definition_body=sfn.DefinitionBody.from_chainable(chain))
