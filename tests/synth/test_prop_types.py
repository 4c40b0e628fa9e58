"""A prop of the wrong type is refused where it is given, with the fix."""

import inspect
from datetime import timedelta
from typing import get_type_hints

import pytest

import dqgate_cdk
from dqgate import DqgateError
from dqgate_cdk import ContractHub, Source, Target
from tests.synth.shop import Shop


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (
            lambda shop: shop.etl(contract="orders.yaml"),
            "Shop/Orders: EtlContract: contract must be Contract, not",
        ),
        (lambda shop: shop.etl(timeout=timedelta(hours=1)), "not a timedelta. Pass Duration.hours(1)."),
        (lambda shop: shop.etl(schedule="1h"), "schedule must be Duration or Schedule, not '1h'."),
        (lambda shop: shop.etl(target=shop.bucket), "Pass Target.iceberg(...)"),
        (lambda shop: shop.etl(source="s3://in/"), "Pass Source.s3("),
        (lambda shop: shop.etl(enforce="false"), "Pass True or False."),
        (lambda shop: shop.etl(number_of_workers="2"), "must be a whole number"),
        (
            lambda shop: shop.catalog(references={"other": "sales.other"}),
            "references must be a dict from text to",
        ),
        (lambda shop: shop.catalog(role=shop.bucket), "iam.Role.from_role_arn"),
        (
            lambda shop: shop.catalog().grant_read("analyst"),
            "Shop/Customers: ContractBase.grant_read: grantee",
        ),
        (lambda shop: shop.catalog().require_open(shop, "Ok", wait=60), "wait must be Duration, not 60."),
        (lambda shop: ContractHub.configure(shop, topic="arn:aws:sns"), "sns.Topic.from_topic_arn"),
        (lambda shop: Source.s3("landing", "orders/"), "s3.Bucket.from_bucket_name"),
        (lambda shop: Target.s3(shop.bucket, "out/", partition_by=[1]), "must be a list of text, not [1]."),
    ],
)
def test_the_error_names_the_prop_and_the_fix(mistake, message):
    with pytest.raises(DqgateError) as raised:
        mistake(Shop())
    assert message in str(raised.value)


def test_every_annotated_parameter_of_the_public_classes_is_checked():
    checked = 0
    for cls in (getattr(dqgate_cdk, name) for name in dqgate_cdk.__all__):
        for name, function in inspect.getmembers(cls, inspect.isfunction):
            is_public = name == "__init__" or not name.startswith("_")
            if not (is_public and function.__module__.startswith("dqgate_cdk.")):
                continue
            for parameter in inspect.signature(function).parameters.values():
                if parameter.name in get_type_hints(function) and parameter.kind is not parameter.VAR_KEYWORD:
                    with pytest.raises(DqgateError, match=f"{parameter.name} must be"):
                        function(**{parameter.name: object()})
                    checked += 1
    assert checked > 200
