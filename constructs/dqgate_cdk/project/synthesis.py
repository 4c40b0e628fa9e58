"""Writes one environment of a project for `dqgate synth`: as a cloud assembly, or for Terraform."""

from __future__ import annotations

import json
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import jinja2
from aws_cdk import App, CfnOutput, CliCredentialsStackSynthesizer, Stack
from constructs import Construct

from dqgate.project import Environment, Project
from dqgate_cdk.core import assets
from dqgate_cdk.core.naming import short_hash
from dqgate_cdk.project.contract_set import ContractSet
from dqgate_runtime.errors import InputError

MAX_TEMPLATE_BYTES = 1_000_000


class _TopLevelSet(ContractSet):
    """Puts the stacks directly in the app, so that each one's files and id are just its name."""

    def _stack_scope(self) -> Construct:
        return self.node.root  # type: ignore[return-value]


def synthesize(project: Project, environment: Environment, out: Path, *, for_terraform: bool) -> list[str]:
    """Fills the empty folder `out`, and returns CDK's warnings."""
    # This synthesizer asks for no bootstrap stack, and names a bucket that the Terraform module makes.
    bucket_prefix = f"dqgate-{short_hash(project.hub_stack_name(environment))}"
    plain = CliCredentialsStackSynthesizer(
        file_assets_bucket_name=bucket_prefix + "-${AWS::AccountId}-${AWS::Region}"
    )
    app = App(
        outdir=str(out),
        default_stack_synthesizer=plain if for_terraform else None,
        context={"@aws-cdk/core:defaultCrossStackReferences": "strong"},
        analytics_reporting=False,
        stack_traces=False,
        tree_metadata=False,
    )
    contracts = _TopLevelSet(app, "Project", project=project.path, environment=environment.name)
    app.synth()
    for folder, stack in contracts.stacks.items():
        if (size := (out / stack.template_file).stat().st_size) > MAX_TEMPLATE_BYTES:
            raise InputError(
                f"{project.folder / folder}: its template takes {size:,} bytes, and CloudFormation reads "
                f"{MAX_TEMPLATE_BYTES:,}. Split it: each folder directly in {project.folder} is a stack."
            )
    if for_terraform:
        _gather_assets(out)
        (out / "main.tf").write_text(_module(contracts, environment, bucket_prefix), encoding="utf-8")
    return list(_warnings(out))


def _warnings(out: Path) -> Iterator[str]:
    """Reads them from the assembly's files, as CDK's own `messages` cannot be read from Python."""
    for artifact in json.loads((out / "manifest.json").read_bytes())["artifacts"].values():
        metadata = artifact.get("metadata", {})
        if "additionalMetadataFile" in artifact:
            metadata |= json.loads((out / artifact["additionalMetadataFile"]).read_bytes())
        for path, entries in metadata.items():
            yield from (f"{path}: {entry['data']}" for entry in entries if entry["type"] == "aws:cdk:warning")


def _gather_assets(out: Path) -> None:
    """Puts each asset in `assets/` under its S3 key, so that the folder can be uploaded as it is.

    The manifests are kept true, so the folder is still an assembly that the sandbox can deploy.
    """
    (out / "assets").mkdir()
    for path in out.glob("*.assets.json"):
        manifest = json.loads(path.read_bytes())
        for asset in manifest["files"].values():
            source = out / asset["source"]["path"]
            if source.name.endswith(".template.json"):
                continue
            (destination,) = asset["destinations"].values()
            asset["source"] = {"path": f"assets/{destination['objectKey']}", "packaging": "file"}
            content = assets.archive(dict(assets.files_under(source))) if source.is_dir() else source
            shutil.copyfile(content, out / asset["source"]["path"])
        path.write_text(json.dumps(manifest, indent=2), encoding="utf-8")
    for source in out.glob("asset.*"):
        shutil.rmtree(source) if source.is_dir() else source.unlink()


def _module(contracts: ContractSet, environment: Environment, bucket_prefix: str) -> str:
    pages = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        keep_trailing_newline=True,
    )
    pages.filters["hcl"] = _hcl_string
    return pages.get_template("main.tf.jinja").render(
        environment=environment,
        bucket_prefix=bucket_prefix,
        stacks=[Stack.of(contracts.hub), *contracts.stacks.values()],
        gate_ids={name: contract.gate_id for name, contract in contracts.contracts.items()},
        job_arguments=list(_job_arguments(contracts)),
    )


def _job_arguments(contracts: ContractSet) -> Iterator[dict[str, Any]]:
    """Yields the stack output that holds the arguments of each job that calls `enforce`."""
    for name, contract in contracts.contracts.items():
        if isinstance(output := contract.node.try_find_child("JobArguments"), CfnOutput):
            stack = Stack.of(contract)
            yield {"contract": name, "stack": stack.stack_name, "output": stack.resolve(output.logical_id)}


def _hcl_string(text: str) -> str:
    """Quotes text for HCL, in which `${` and `%{` would start an expression."""
    return json.dumps(text, ensure_ascii=False).replace("${", "$${").replace("%{", "%%{")
