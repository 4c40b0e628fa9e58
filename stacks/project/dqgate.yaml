# yaml-language-server: $schema=../../dqgate/project/dqgate.schema.json
name: dqgate-example

# The app replaces these two with the names of the buckets that it makes.
variables: {LANDING: example-landing, LAKE: example-lake}

environments:
  dev:
    variables: {MAX_BAD: 0.9}
    deploy: {enforce: false}
  prod:
    variables: {MAX_BAD: 0.05}
