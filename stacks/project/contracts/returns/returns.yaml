# yaml-language-server: $schema=../../../../dqgate/contract/contract.schema.json
name: returns
version: 1.0.0
description: One row for each parcel that came back to the warehouse.
owners:
  producer: warehouse
  consumers: [finance-bi]
  gatekeeper: data-platform
metadata: {tier: 2}

on_failure: quarantine
max_quarantined: ${MAX_BAD}
format: csv

columns:
  return_id: {type: long, primary_key: true}
  order_id: {type: long, required: true}
  reason: {type: string, required: true, values: [DAMAGED, WRONG_SIZE, UNWANTED]}

deploy:
  source: s3://${LANDING}/returns/
  target:
    table: dqgate_example_sales.returns
    location: s3://${LAKE}/returns/
  schedule: 1d
