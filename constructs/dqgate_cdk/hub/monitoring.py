"""The hub's alarms and its dashboard.

The alarms rest on the sweep's own metrics, not on Glue's. The dashboard searches for its contracts' metrics,
so it shows those of other stacks too.
"""

from __future__ import annotations

from collections.abc import Sequence

from aws_cdk import Duration, Stack
from aws_cdk import aws_cloudwatch as cloudwatch
from constructs import IConstruct

from dqgate_cdk.hub.interface import HubBinding, IContractHub
from dqgate_runtime import names

_HOUR = 3600
_HALF, _WHOLE = 12, 24
_INTRODUCTION = (
    "`dqgate status` says why a gate is closed and what to do. `dqgate doctor` checks the hub itself. "
    "A contract appears here for two weeks after its last point."
)


def create_alarms(
    binding: HubBinding, sweep_interval: Duration, sweep_rule: IConstruct, *, notify_on_gates: bool
) -> dict[str, cloudwatch.Alarm]:
    hub = binding.hub

    def at_least_one(construct_id: str, metric: cloudwatch.Metric, description: str) -> cloudwatch.Alarm:
        return metric.create_alarm(
            hub,
            construct_id,
            alarm_description=description,
            threshold=1,
            evaluation_periods=1,
            treat_missing_data=cloudwatch.TreatMissingData.IGNORE,  # a silent sweep has its own alarm
        )

    see_status = "Run `dqgate status` to see which, and why."
    on_gates = {
        "closed_gates": at_least_one(
            "ClosedGates", hub.metric_closed_gates(period=sweep_interval), f"A gate is closed. {see_status}"
        ),
        "stale_gates": at_least_one(
            "StaleGates",
            hub.metric_stale_gates(period=sweep_interval),
            f"A verdict is older than its contract's verdict_max_age. {see_status}",
        ),
        "failed_runs": at_least_one(
            "FailedRuns",
            hub.metric_failed_runs(period=sweep_interval),
            f"A run failed, timed out or died before any verdict. {see_status}",
        ),
    }
    on_hub = {
        "dead_letters": at_least_one(
            "DeadLettersWaiting",
            hub.dead_letter_queue.metric_approximate_number_of_messages_visible(),
            "The dqgate hub gave up on an event, so a halt or a notice may be missing. Run `dqgate doctor`.",
        ),
        "sweep_silent": hub.metric("Sweeps", statistic="Sum", period=sweep_interval).create_alarm(
            hub,
            "SweepSilent",
            alarm_description="The dqgate hub's sweep has stopped finishing. See its handler's log.",
            comparison_operator=cloudwatch.ComparisonOperator.LESS_THAN_THRESHOLD,
            threshold=1,
            evaluation_periods=3,
            treat_missing_data=cloudwatch.TreatMissingData.BREACHING,
        ),
    }
    # Made before the first sweep, it would greet a new hub's subscribers with a false alarm.
    on_hub["sweep_silent"].node.add_dependency(sweep_rule)
    for alarm in (*on_hub.values(), *(on_gates.values() if notify_on_gates else ())):
        binding.notify_on(alarm)
    return on_gates | on_hub


def create_dashboard(
    hub: IContractHub, sweep_interval: Duration, alarms: Sequence[cloudwatch.IAlarm]
) -> cloudwatch.Dashboard:
    def by_gate(
        title: str, metric: str, statistic: str, *, is_share: bool = False, period: int = _HOUR
    ) -> cloudwatch.GraphWidget:
        # The braces name the whole dimension set, which leaves out the metrics of single rules.
        search = f'{{{names.METRIC_NAMESPACE},Gate,Hub}} MetricName="{metric}" Hub="{hub.hub_id}"'
        series = cloudwatch.SearchExpression(
            expression=f"SEARCH('{search}', '{statistic}', {period})",
            label="${PROP('Dim.Gate')}",
            period=Duration.seconds(period),
        )
        return cloudwatch.GraphWidget(
            title=title,
            left=[series],
            left_y_axis=cloudwatch.YAxisProps(min=0, max=1 if is_share else None, show_units=False),
            legend_position=cloudwatch.LegendPosition.RIGHT,
            width=_HALF,
        )

    counts = [
        hub.metric_closed_gates(label="Closed", period=sweep_interval),
        hub.metric_stale_gates(label="Stale", period=sweep_interval),
        hub.metric_failed_runs(label="Last run failed", period=sweep_interval),
    ]
    rows: list[list[cloudwatch.IWidget]] = [
        [cloudwatch.TextWidget(markdown=_INTRODUCTION, width=_WHOLE, height=2)],
        [
            cloudwatch.SingleValueWidget(title="Gates now", metrics=counts, width=_HALF, height=4),
            cloudwatch.AlarmStatusWidget(title="Alarms", alarms=alarms, width=_HALF, height=4),
        ],
        [
            by_gate(
                "Gates (1 open, 0 closed)",
                "GateOpen",
                "Minimum",
                is_share=True,
                period=int(sweep_interval.to_seconds()),
            ),
            by_gate("Lowest score in each hour", "Score", "Minimum", is_share=True),
        ],
        [
            by_gate("Most failed rules in a verdict", "RulesFailed", "Maximum"),
            by_gate("Largest quarantined share of a batch", "QuarantinedShare", "Maximum"),
        ],
        [by_gate("Rows loaded", "RowsLoaded", "Sum"), by_gate("Rows quarantined", "RowsQuarantined", "Sum")],
    ]
    return cloudwatch.Dashboard(
        hub,
        "Dashboard",
        # An account's dashboards share one list of names across its regions.
        dashboard_name=f"dqgate-{hub.hub_id}-{Stack.of(hub).region}",
        default_interval=Duration.days(3),
        period_override=cloudwatch.PeriodOverride.INHERIT,
        widgets=rows,
    )
