"""Writes small projects for tests."""

from textwrap import dedent

from click.testing import CliRunner

from dqgate.cli.main import cli

PROJECT = """\
name: lake
hub: {notify: [data@example.com]}
deploy: {glue_version: 5.1}
environments:
  dev:
    account: "111111111111"
    region: eu-west-1
    variables: {LAKE: lake-dev, MAX_BAD: 0.9}
    deploy: {enforce: false}
  prod:
    account: "222222222222"
    region: eu-west-1
    variables: {LAKE: lake-prod, MAX_BAD: 0.02}
"""


def contract_text(name, deploy, *, on_failure="halt_downstream", extra=""):
    lines = "".join(f"  {line}\n" for line in dedent(deploy).strip().splitlines())
    return (
        f"name: {name}\nowners: {{gatekeeper: platform}}\non_failure: {on_failure}\n"
        f"columns: {{id: {{type: long, primary_key: true}}}}\n{extra}deploy:\n{lines}"
    )


def loaded(name, source=None, more="", **keys):
    """A contract whose job loads the table shop.NAME."""
    deploy = (
        f"source: {source or f's3://${{LAKE}}/landing/{name}/'}\n"
        f'target: {{table: shop.{name}, location: "s3://${{LAKE}}/tables/{name}/"}}\n{more}'
    )
    return contract_text(name, deploy, **keys)


def in_place(name, table, more=""):
    return contract_text(name, f"table: {table}\nlocation: s3://${{LAKE}}/tables/{name}/\n{more}")


ORDERS = loaded("orders", on_failure="quarantine", extra="max_quarantined: ${MAX_BAD}\nformat: csv\n")


def write_project(folder, contracts, project=PROJECT):
    """`contracts` maps a path under contracts/, without its suffix, to the file's text."""
    files = {"dqgate.yaml": project} | {f"contracts/{name}.yaml": text for name, text in contracts.items()}
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text, encoding="utf-8")
    return folder / "dqgate.yaml"


def dqgate(*arguments):
    return CliRunner().invoke(cli, list(map(str, arguments)), catch_exceptions=False)
