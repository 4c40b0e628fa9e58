import random
from itertools import combinations

import pytest
from click.testing import CliRunner

from dqgate.cli.main import cli
from dqgate.site import chains
from dqgate.site.entries import Entry
from dqgate_runtime.plan import Owners
from tests.support.environment import ROOT
from tests.unit.site.lake import write_project

CONTRACT = "name: {}\nowners: {{gatekeeper: g}}\non_failure: continue\nrules: [RowCount > 0]\n"


def site(*arguments):
    return CliRunner().invoke(cli, ["site", *map(str, arguments)])


def pages(folder):
    return sorted(path.relative_to(folder).as_posix() for path in folder.rglob("*.html"))


def test_a_project_is_found_from_below_and_a_path_narrows_it(tmp_path, monkeypatch):
    monkeypatch.chdir(write_project(tmp_path, 6) / "contracts")
    out = tmp_path / "out"
    assert site("--out", out, "--env", "prod").stdout.endswith(f"6 contracts. Open {out / 'index.html'}\n")
    silver = (out / "contracts/prod-silver-orders.html").read_text()
    for expected in (
        "silver.orders",
        "bronze.orders",
        "every hour",
        "prod-bronze-orders.html",
        "prod-gold-orders.html",
    ):
        assert expected in silver
    assert "Open</" not in silver, "a site that is not live says nothing of a gate"

    (out / "contracts/notes.html").write_text("Someone's own")
    assert site("silver_orders.yaml", "--out", out).exit_code == 0
    assert pages(out) == ["contracts/notes.html", "contracts/prod-silver-orders.html", "index.html"]


def test_loose_files_get_pages_that_cannot_clash(tmp_path):
    for number, name in enumerate(("Orders", "orders", "index")):
        (tmp_path / f"{number}.yaml").write_text(CONTRACT.format(name))
    (tmp_path / "compose.yaml").write_text("services: {}")
    ran = site(tmp_path, ROOT / "rulesets/tool_calls.dqdl", "--out", tmp_path / "out")
    assert ran.exit_code == 0, ran.output
    stems = ("index", "orders.2", "orders", "tool_calls")
    assert pages(tmp_path / "out") == [*(f"contracts/{stem}.html" for stem in stems), "index.html"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--out", "out"], "Name contract files or folders"),
        (["a.yaml", "--out", "a.yaml"], "is a file"),
        (["a.yaml", "--out", "."], "was not written by dqgate"),
        (["a.yaml", "b.yaml", "--out", "out"], "b.yaml:1"),
        (["empty", "--out", "out"], "no contract under empty"),
        (["missing.yaml", "--out", "out"], "missing.yaml"),
    ],
)
def test_a_mistake_is_named_and_nothing_is_written(tmp_path, monkeypatch, arguments, message):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "empty").mkdir()
    for name, text in {
        "a.yaml": CONTRACT.format("a"),
        "b.yaml": CONTRACT.format("a"),
        "index.html": "Ours",
    }.items():
        (tmp_path / name).write_text(text)
    ran = site(*arguments)
    assert (ran.exit_code, message in ran.stderr) == (2, True), ran.output
    assert pages(tmp_path) == ["index.html"]
    assert (tmp_path / "index.html").read_text() == "Ours"


@pytest.mark.parametrize("shape", ["tangle", "one source", "one sink", "line", "circles"])
def test_every_arrow_is_in_a_small_drawing_whose_boxes_do_not_overlap(shape):
    chance, count = random.Random(shape), 120
    above = {
        "tangle": lambda low: chance.sample(range(low), min(low, chance.randrange(4))),
        "one source": lambda low: [0] if low else [],
        "one sink": lambda low: [] if low else range(1, count),
        "line": lambda low: [low - 1] if low else [],
        # Two apps can each name a gate of the other.
        "circles": lambda _: chance.choices(range(count), k=2),
    }[shape]
    entries = [
        Entry(
            id=str(low),
            name="n" * (low % 40),
            owners=Owners(gatekeeper="g"),
            plan=None,
            above=tuple(map(str, above(low))),
        )
        for low in range(count)
    ]
    graph, drawn = chains.Graph(entries), set()
    around = [part for entry in entries[::10] if len(part := graph.around(entry)) > 1]
    for members in (*graph.chains(), *around):
        drawing = chains.draw(graph, members)
        assert len(drawing.boxes) == len(members) <= chains.MAX_BOXES
        for one, other in combinations(drawing.boxes, 2):
            assert one.x != other.x or abs(one.y - other.y) > chains.BOX_HEIGHT
        inside = {(upper, low) for low in members for upper in graph.above[low] if upper in members}
        assert len(drawing.arrows) == len(inside)
        drawn |= set() if any(members is part for part in around) else inside
    assert drawn == {(upper, low) for low in entries for upper in graph.above[low]}
