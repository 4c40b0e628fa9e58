# yaml-language-server: $schema=../../../../dqgate/contract/contract.schema.json
name: parcels
version: 1.0.0
description: The latest scan of each parcel.
owners:
  producer: logistics
  gatekeeper: data-platform

on_failure: fail_without_loading

columns:
  parcel_id: {type: long, primary_key: true}
  scan_id: {type: long, required: true}
  weight_kg: {type: double, required: true}

deploy:
  source: {contract: scans}
  target:
    table: dqgate_example_sales.parcels
    location: s3://${LAKE}/parcels/
    mode: merge
    sequence_by: scan_id
  run_on_arrival: true
