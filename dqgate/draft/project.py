"""Drafts the files with which `dqgate init --project` starts a project, or adds a contract to one."""

from __future__ import annotations

import json
import os
import re
from pathlib import Path

from dqgate.draft.document import NOT_EMPTY, ContractDraft, DraftColumn
from dqgate.project import Project
from dqgate.project.project import FILE_NAME
from dqgate.project.schema import contract_schema, project_schema
from dqgate_runtime import names

_SCHEMAS = Path(".dqgate")

_PROJECT = """\
# yaml-language-server: $schema=.dqgate/dqgate.schema.json
name: {name}
# Each folder in here becomes a stack.
contracts: contracts/

# Who is told when a gate closes:
# hub: {{notify: [data@example.com]}}

# A contract says ${{LAKE}} where it means this environment's bucket, and ${{DATABASE}} for its Glue database.
# Add each one's `account` and `region`.
environments:
  dev:
    variables: {{LAKE: {name}-dev, DATABASE: {database}_dev}}
  prod:
    variables: {{LAKE: {name}-prod, DATABASE: {database}}}
"""
_LOADED = """
# A Glue job loads each new file of the source into the target, an Iceberg table. Its database must exist.
deploy:
  source: s3://${{LAKE}}/landing/{folder}/
  target:
    table: {database}.{table}
    location: s3://${{LAKE}}/tables/{folder}/
  schedule: 1d
"""
_IN_PLACE = """
# Glue judges the table where it lies.
deploy:
  table: {table}
  location: s3://${{LAKE}}/{folder}/
  schedule: 1d
"""


def example() -> ContractDraft:
    columns = {"id": DraftColumn("bigint", primary_key=True), "status": DraftColumn("string", required=True)}
    note = "An example. To draft a contract from your own data: dqgate init DATA --project"
    return ContractDraft("orders", [note], columns=columns, rules=[NOT_EMPTY], format={"type": "csv"})


def project_files(project: Project | None, name: str, contract: str, table: str | None) -> dict[Path, str]:
    """Returns the files to write, the contract's last. Without a project, one is started in the working folder."""
    files: dict[Path, str] = {}
    project_name = project.name if project else re.sub(r"^(?=[0-9])", "lake-", names.slug(Path.cwd().name))
    database = project_name.lower().replace("-", "_")
    root, folder = (project.path.parent, project.folder) if project else (Path(), Path("contracts"))
    schema = root / _SCHEMAS / "contract.schema.json"
    if project is None:
        files[Path(FILE_NAME)] = _PROJECT.format(name=project_name, database=database)
        files[_SCHEMAS / "dqgate.schema.json"] = json.dumps(project_schema()) + "\n"
        files[schema] = json.dumps(contract_schema()) + "\n"
    if project is None or schema.is_file():
        contract = (
            f"# yaml-language-server: $schema={Path(os.path.relpath(schema, folder)).as_posix()}\n{contract}"
        )
    slug = names.slug(name)
    if table:
        deploy = _IN_PLACE.format(table=json.dumps(table), folder=slug)
    else:
        if project is None or all("DATABASE" in each.variables for each in project.environments.values()):
            database = "${DATABASE}"
        deploy = _LOADED.format(folder=slug, database=database, table=slug.replace("-", "_"))
    return files | {folder / f"{slug}.yaml": contract + deploy}
