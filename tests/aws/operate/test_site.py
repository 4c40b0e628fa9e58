import html
import re
from dataclasses import replace

from dqgate_runtime import codec, names
from tests.aws.operate.app import HAS_ID

CONTRACT = """
name: {}
owners: {{gatekeeper: g}}
on_failure: continue
columns: {{id: {{required: true, description: The key}}}}
"""


def text(path):
    body = path.read_text().partition("<body>")[2].partition("<script>")[0]
    return " ".join(html.unescape(re.sub("<[^>]*>", " ", body)).split())


def page(folder, gate_id):
    return text(folder / "contracts" / f"{gate_id}.html")


def test_the_on_call_role_builds_a_site_of_every_gate_with_no_checkout(deployed, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    deployed.judge("pass", deployed.customers)
    for kind in ("pass", "quarantined", "refused"):
        deployed.judge(kind)

    assert deployed.run("site --live --out site", role="OnCall").code == 0

    front, orders = text(tmp_path / "site/index.html"), page(tmp_path / "site", deployed.orders.id)
    for expected in (
        "1 of 2 gates is closed",
        "Gates as of 20",
        "checkout mends the data",
        "sales.customers",
    ):
        assert expected in front
    for expected in (
        "Do not rely on this data now",
        "The last 3 runs",
        "2 of 3 runs",
        HAS_ID,
        "Is more than 0",
    ):
        assert expected in orders
    assert "You can use this data" in page(tmp_path / "site", deployed.customers.id)


def test_files_choose_the_gates_and_the_pages_show_what_is_deployed(deployed, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("orders", "planned"):
        (tmp_path / f"{name}.yaml").write_text(CONTRACT.format(name))

    deployed.run("site orders.yaml planned.yaml --live --out site", role="OnCall")

    assert {path.stem for path in (tmp_path / "site/contracts").iterdir()} == {deployed.orders.id, "planned"}
    assert "Not deployed" in page(tmp_path / "site", "planned")
    orders = page(tmp_path / "site", deployed.orders.id)
    for expected in ("differs from what is deployed", "The key", "Is more than 0", "The batch is held"):
        assert expected in orders


def test_a_gate_that_cannot_be_read_is_not_shown_as_open(deployed, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    lost = replace(deployed.orders.registration, gate_id="lost", contract="lost", gate_table="gone")
    deployed.account.clients.ssm.put_parameter(
        Name=names.gate_parameter("lost"), Value=codec.dumps(lost), Type="String"
    )

    deployed.run("site --live --out site", role="OnCall", may_be_denied=True)

    assert "lost Unknown" in page(tmp_path / "site", "lost")
    assert "Could not read the gate." in page(tmp_path / "site", "lost")
