"""Has a bucket send its events to EventBridge."""

from __future__ import annotations

import jsii
from aws_cdk import Annotations, AspectPriority, Aspects, IAspect
from aws_cdk import aws_s3 as s3
from constructs import Construct, IConstruct


def send_bucket_events(scope: Construct, bucket: s3.IBucket, why: str | None = None) -> bool:
    """Turns on the events of a bucket of this app, and returns True. An imported bucket is not ours to rewrite.

    `why` names what needs the events, for the warning on an imported bucket. Without it there is none.
    """
    if isinstance(bucket.node.default_child, s3.CfnBucket):
        Aspects.of(bucket).add(_SendEvents(bucket), priority=AspectPriority.MUTATING)
        return True
    if why and not bucket.node.try_find_child("Notifications"):
        Annotations.of(scope).add_warning_v2(
            "dqgate:bucket-events",
            f"{why} needs the imported bucket to send its events to EventBridge. Turn that on where it is defined, "
            "or call its enable_event_bridge_notification().",
        )
    return False


@jsii.implements(IAspect)
class _SendEvents:
    """Turns the events on at synth, when it is known whether the bucket has CDK's notifications resource.

    That resource would overwrite a setting on the bucket itself.
    """

    def __init__(self, bucket: s3.IBucket) -> None:
        self._bucket = bucket

    def visit(self, node: IConstruct) -> None:
        if not isinstance(node, s3.CfnBucket):
            return
        if self._bucket.node.try_find_child("Notifications"):
            self._bucket.enable_event_bridge_notification()
        else:
            node.add_property_override(
                "NotificationConfiguration.EventBridgeConfiguration.EventBridgeEnabled", True
            )
