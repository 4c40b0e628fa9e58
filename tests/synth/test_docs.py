"""The manual's code runs, its output is real, its links lead somewhere, and it names the whole API."""

import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from dqgate_cdk import ContractSet
from tests.support.apps import new_app
from tests.support.environment import ROOT
from tools import api_reference, cli_reference

pytestmark = pytest.mark.xdist_group("docs")

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(
        rf"^```{language}\n(.*?)^```$", page.read_text(encoding="utf-8"), re.DOTALL | re.MULTILINE
    )


def prose(page):
    return re.sub(r"^```.*?^```$", "", page.read_text(encoding="utf-8"), flags=re.DOTALL | re.MULTILINE)


@pytest.fixture
def scratch(tmp_path, monkeypatch):
    """A folder with the reference contracts, and the README's."""
    shutil.copytree(ROOT / "rulesets", tmp_path / "rulesets")
    (tmp_path / "orders.yaml").write_text(blocks(PAGES[0], "yaml")[0])
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize(
    "page", [page for page in PAGES if blocks(page, "python")], ids=lambda page: page.name
)
def test_python_blocks_run_and_their_stacks_synthesize(page, scratch):
    namespace = {"__name__": "docs"}
    for block in blocks(page, "python"):
        exec(compile(block, page.name, "exec"), namespace)
    if stack := namespace.get("stack"):
        assert stack.node.root.synth().get_stack_by_name(stack.stack_name).template["Resources"]


def test_the_output_of_check_is_real(scratch):
    block = blocks(ROOT / "docs" / "local-tools.md", "console")[0]
    command, _, shown = block.removeprefix("$ ").partition("\n")
    program, *arguments = shlex.split(command)
    done = subprocess.run(
        [Path(sys.executable).with_name(program), *arguments], capture_output=True, text=True
    )
    assert (done.returncode, done.stdout) == (1, shown)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    def anchors(path):
        headings = re.findall(r"^#+ (.*)$", prose(path), re.MULTILINE)
        return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}

    for link in re.findall(r"\]\((?!https:)([^)\s]+)\)", re.sub(r"`[^`\n]*`", "", prose(page))):
        file, _, anchor = link.partition("#")
        target = page.parent / file if file else page
        assert target.exists(), link
        assert not anchor or anchor in anchors(target), link


def test_the_readme_lists_every_page():
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in prose(PAGES[0])] == []


def test_the_recipes_for_environments_and_a_chain_deploy(tmp_path):
    """The chain's files show only `deploy`, and leave its first contract to the reader."""
    shown = [block for page in ("deploying.md", "gate.md") for block in blocks(ROOT / "docs" / page, "yaml")]
    files = {block.partition("\n")[0].removeprefix("# "): block for block in shown}
    files["contracts/bronze.yaml"] = files["contracts/sales/orders.yaml"].replace("orders", "bronze")
    promise = "owners: {gatekeeper: data}\non_failure: halt_downstream\nrules: [RowCount > 0]\n"
    for name, text in files.items():
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text if "name: " in text else f"name: {path.stem}\n{promise}{text}")

    lake = ContractSet(new_app(), "Lake", project=tmp_path / "dqgate.yaml", environment="prod")

    assert [name for name in lake.contracts if name != "orders"] == ["bronze", "silver", "gold"]
    assert (lake["orders"].gate_id, lake["orders"].contract.max_quarantined) == ("prod-orders", 0.02)
    assert lake.stacks["sales"].stack_name == "lake-prod-sales"


def test_the_command_line_reference_is_current_and_describes_every_option():
    undescribed = [
        f"{context.command_path} {option.opts[0]}"
        for context in cli_reference.commands()
        for option in cli_reference.options(context)
        if not (option.help or option.show_default)
    ]
    assert undescribed == []
    page = cli_reference.PAGE.read_text(encoding="utf-8")
    assert page == cli_reference.render(), "Run `python -m tools.cli_reference`."


def test_the_api_reference_is_current_and_describes_every_public_name_and_prop():
    api = api_reference.public_api()
    entries = [entry for package in api.values() for entry in package]
    assert [entry.name for entry in entries if not entry.description] == []
    undescribed = [
        f"{entry.name} {parameter.name}"
        for entry in entries
        for parameter, meaning in entry.parameters
        if not meaning
    ]
    assert undescribed == []
    page = api_reference.PAGE.read_text(encoding="utf-8")
    assert page == api_reference.render(api), "Run `python -m tools.api_reference`."
