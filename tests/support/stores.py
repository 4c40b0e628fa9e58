"""Creates an assembly's data stores alone, for tests that call the handlers or the job in their own process."""

from contextlib import suppress

from tests.support.environment import ACCOUNT


def deploy(assembly, session, **client_options):
    """Creates the buckets and assets, the gate table, the parameters, the topic and queue, the state
    machines, and Glue's databases, tables and jobs. `client_options` can hold the `endpoint_url` of a `Server`."""

    def client(service):
        return session.client(service, **client_options)

    s3, glue, ssm = client("s3"), client("glue"), client("ssm")
    assets = list(assembly.assets())
    for bucket in {resource.name for resource in assembly.resources("AWS::S3::Bucket")} | {
        bucket for bucket, _, _ in assets
    }:
        s3.create_bucket(Bucket=bucket)
    for bucket, key, path in assets:
        s3.put_object(Bucket=bucket, Key=key, Body=path.read_bytes())
    for table in assembly.resources("AWS::DynamoDB::Table"):
        keys = ("KeySchema", "AttributeDefinitions", "BillingMode")
        client("dynamodb").create_table(TableName=table.name, **{key: table.properties[key] for key in keys})
    for parameter in assembly.resources("AWS::SSM::Parameter"):
        ssm.put_parameter(
            Name=parameter.name, Value=parameter.properties["Value"], Type="String", Overwrite=True
        )
    for topic in assembly.resources("AWS::SNS::Topic"):
        client("sns").create_topic(Name=topic.name)
    for queue in assembly.resources("AWS::SQS::Queue"):
        client("sqs").create_queue(QueueName=queue.name)
    for database in assembly.resources("AWS::Glue::Database"):
        with suppress(glue.exceptions.AlreadyExistsException):
            glue.create_database(DatabaseInput={"Name": database.name})
    for table in assembly.resources("AWS::Glue::Table"):
        definition = table.properties["TableInput"]
        parameters = {key: str(value).lower() for key, value in definition.get("Parameters", {}).items()}
        glue.create_table(
            CatalogId=ACCOUNT,
            DatabaseName=table.properties["DatabaseName"],
            TableInput=definition | {"Parameters": parameters},
        )
    for job in assembly.resources("AWS::Glue::Job"):
        glue.create_job(**job.properties)
    for machine in assembly.resources("AWS::StepFunctions::StateMachine"):
        definition, role = machine.properties["DefinitionString"], machine.properties["RoleArn"]
        client("stepfunctions").create_state_machine(name=machine.name, definition=definition, roleArn=role)
