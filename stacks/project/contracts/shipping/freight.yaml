# yaml-language-server: $schema=../../../../dqgate/contract/contract.schema.json
name: freight
version: 1.0.0
description: The weight for which each parcel is billed.
owners:
  producer: logistics
  consumers: [finance-bi]
  gatekeeper: data-platform

on_failure: fail_without_loading

columns:
  parcel_id: {type: long, primary_key: true}
  weight_kg: {type: double, required: true}

deploy:
  source: {contract: parcels}
  target:
    table: dqgate_example_sales.freight
    location: s3://${LAKE}/freight/
    mode: merge
  run_on_arrival: true
