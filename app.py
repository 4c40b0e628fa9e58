"""The reference app: `cdk deploy --all` deploys a lake, its contracts and a workflow that they guard."""

from aws_cdk import App

from stacks.reference import add_reference_stacks

app = App()
add_reference_stacks(app)
app.synth()
