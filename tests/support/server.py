"""The sandbox's services behind an endpoint that lets anyone in, and lists every call of Python and the JVM."""

import boto3

from dqgate_sandbox.cloud.calls import Gateway
from dqgate_sandbox.iam.policies import Principal
from dqgate_sandbox.services import Cloud
from tests.support.environment import ACCOUNT, REGION


class Server:
    def __init__(self):
        self.calls = []
        """(service, operation, parameters), as `tests.support.iam` takes them."""
        self.intercept = None
        """Called with each call before it is carried out. If it returns True, the call is denied."""
        self._cloud = Cloud()
        self.endpoint = self._cloud.endpoint
        self.endpoint.intercept = self._see
        self._gateway = Gateway(lambda request: self.endpoint.answer(request, Principal(ACCOUNT), REGION))
        self.url = self._gateway.url
        self.session = boto3.Session()
        self.s3, self.glue, self.dynamodb, self.cloudwatch = (
            self.session.client(service, endpoint_url=self.url)
            for service in ("s3", "glue", "dynamodb", "cloudwatch")
        )

    def stop(self):
        self._gateway.close()
        self._cloud.close()

    def _see(self, call):
        self.calls.append(seen := (call.service, call.operation, call.params))
        return bool(self.intercept and self.intercept(seen))
