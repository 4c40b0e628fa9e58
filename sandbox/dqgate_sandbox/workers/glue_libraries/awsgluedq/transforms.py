from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from awsglue.dynamicframe import DynamicFrame, DynamicFrameCollection

import awsgluedq


class EvaluateDataQuality:
    DATA_QUALITY_RULE_OUTCOMES_KEY = "ruleOutcomes"

    def process_rows(
        self,
        frame: DynamicFrame,
        ruleset: str,
        publishing_options: Mapping[str, Any] | None = None,
        additional_options: Mapping[str, str] | None = None,
        additional_data_sources: Mapping[str, DynamicFrame] | None = None,
    ) -> DynamicFrameCollection:
        references = {
            alias: source._for_evaluation() for alias, source in (additional_data_sources or {}).items()
        }
        frames = awsgluedq.service.evaluate(
            frame._for_evaluation(), ruleset, references, publishing_options or {}, additional_options or {}
        )
        outputs = {name: DynamicFrame(rows, frame.glue_ctx, name) for name, rows in frames.items()}
        return DynamicFrameCollection({"originalData": frame, **outputs}, frame.glue_ctx)

    @classmethod
    def apply(cls, *arguments: Any, **options: Any) -> DynamicFrame:
        return cls().process_rows(*arguments, **options)["ruleOutcomes"]
