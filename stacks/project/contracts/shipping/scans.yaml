# yaml-language-server: $schema=../../../../dqgate/contract/contract.schema.json
name: scans
version: 1.0.0
description: One row for each time that the carrier weighs a parcel, as the carrier sends it.
owners:
  producer: carrier
  gatekeeper: data-platform

# The raw layer keeps all that arrives. A breach closes its gate, and with it the gates below.
on_failure: halt_downstream
format: csv

columns:
  scan_id: {type: long, primary_key: true}
  parcel_id: {type: long, required: true}
  weight_kg: {type: double, required: true, min: 0, max: 32}

deploy:
  source: s3://${LANDING}/scans/
  target:
    table: dqgate_example_sales.scans
    location: s3://${LAKE}/scans/
  schedule: 1d
