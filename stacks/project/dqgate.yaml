# yaml-language-server: $schema=../../dqgate/project/dqgate.schema.json
name: dqgate-example

# The app replaces LANDING and LAKE with the names of the buckets that it makes.
environments:
  dev:
    variables: {LANDING: example-landing-dev, LAKE: example-lake-dev, MAX_BAD: 0.9}
    deploy: {enforce: false}
  prod:
    variables: {LANDING: example-landing, LAKE: example-lake, MAX_BAD: 0.05}
