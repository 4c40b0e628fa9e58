# yaml-language-server: $schema=../../../../dqgate/contract/contract.schema.json
name: refunds
version: 1.0.0
description: The current state of each refund, from the payment provider's daily changes.
owners:
  producer: payments
  consumers: [finance-bi]
  gatekeeper: data-platform
metadata: {tier: 1}

on_failure: fail_without_loading
format: json

columns:
  refund_id: {type: string, primary_key: true}
  amount: {type: "decimal(10,2)", required: true, min: 0}
  changed_at: {type: timestamp, required: true}

deploy:
  source: s3://${LANDING}/refunds/
  target:
    table: dqgate_example_sales.refunds
    location: s3://${LAKE}/refunds/
    mode: merge
    sequence_by: changed_at
  schedule: 1d
