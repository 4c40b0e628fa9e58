"""`dqgate sandbox`, the demo's story and the tutorial, each run as a user runs it."""

import os
import re
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import pytest

from tests.support.environment import ROOT
from tests.support.installing import build_wheel, copy_of_checkout, install

pytestmark = pytest.mark.xdist_group("shell")

MARK = "DQGATE_TEST_SHELL"


def shell(script, folder, programs=Path(sys.executable).parent):
    """Every process that the script starts inherits a mark, by which `leftovers` finds it."""
    path = os.pathsep.join([str(programs), *os.get_exec_path()])
    variables = os.environ | {"PATH": path, MARK: str(folder), "COLUMNS": "110"}
    return subprocess.run(["bash", "-ec", script], cwd=folder, env=variables, capture_output=True, text=True)


def succeeds(*arguments):
    finished = shell(*arguments)
    assert finished.returncode == 0, finished.stdout + finished.stderr
    return finished.stdout


def leftovers(folder):
    def marked(process):
        with suppress(OSError):
            return f"{MARK}={folder}\0".encode() in (process / "environ").read_bytes()

    for _ in range(50):
        if not (found := list(filter(marked, Path("/proc").glob("[0-9]*")))):
            break
        time.sleep(0.1)
    return found


def without_ids(text):
    """Drops what differs from run to run: ids, dates and times."""
    return re.sub(r"\S*(?:[0-9a-f]{8}|\d{4}-\d\d-\d\d|\d\d:\d\d)\S*", "_", text)


def test_the_story_runs_on_what_the_cdk_command_line_synthesizes_and_the_readme_shows_it(tmp_path):
    # With credentials, even dummy ones, the command line would ask AWS whose they are.
    synth = f"node_modules/.bin/cdk synth --quiet --no-lookups --output {tmp_path}/cdk.out"
    succeeds(f"unset AWS_ACCESS_KEY_ID AWS_SECRET_ACCESS_KEY; cd {ROOT}; {synth}", tmp_path)

    told = without_ids(succeeds(f"dqgate sandbox run env PYTHONPATH={ROOT} python -m stacks.story", tmp_path))

    shown = re.search(r"```text\n(.*?)```", (ROOT / "README.md").read_text(), re.DOTALL)[1]
    assert [
        line for line in without_ids(shown).splitlines() if line.strip() != "..." and line not in told
    ] == []
    assert "agent-platform</b> mends the data" in (tmp_path / "site/index.html").read_text()
    assert leftovers(tmp_path) == []


def test_the_tutorial_works_from_an_install_outside_the_checkout(tmp_path):
    wheel = build_wheel(copy_of_checkout(tmp_path / "checkout"))
    programs, project = install(wheel, tmp_path / "env"), tmp_path / "project"
    project.mkdir()
    page = (ROOT / "docs" / "tutorial.md").read_text().partition("## 1.")[2]
    blocks = re.findall(r"(?:`([\w./]+)`:\n\n)?^```(\w+)\n(.*?)^```$", page, re.DOTALL | re.MULTILINE)
    settings = ""
    try:
        for file_name, language, body in blocks:
            if language == "sh":
                output = succeeds(settings + body, project, programs)
                settings += "".join(re.findall(r"^eval .*\n", body, re.MULTILINE))
            elif language == "text":
                assert [
                    line for line in without_ids(body).splitlines() if line not in without_ids(output)
                ] == [], output
            else:
                (project / file_name).write_text(body)
        assert leftovers(project) == []
    finally:
        shell("dqgate sandbox down", project, programs)
    assert sum(language == "sh" for _, language, _ in blocks) >= 5


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("env", "No sandbox is up for this folder"),
        ("up", "no cdk.json and no app.py"),
        ("up .", "is not a synthesized app"),
        ("up false", "could not be synthesized"),
    ],
)
def test_a_mistake_is_named_and_starts_nothing(tmp_path, command, message):
    finished = shell(f"dqgate sandbox {command}", tmp_path)
    assert (finished.returncode, message in finished.stderr) == (2, True), finished.stderr
    assert leftovers(tmp_path) == []
