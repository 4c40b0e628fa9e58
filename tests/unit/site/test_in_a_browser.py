"""Opens the pages from a folder, in headless Chromium. `make test` installs it."""

import shutil
from contextlib import contextmanager
from dataclasses import replace
from datetime import timedelta

import pytest
from playwright.sync_api import expect, sync_playwright

from dqgate import Contract
from dqgate.project import find_project
from dqgate.site import build
from dqgate.site.entries import Entry, Reading, read_entries
from dqgate_runtime.gate.status import GateStatus
from tests.unit.site.lake import NOW, as_live, write_project

pytestmark = pytest.mark.xdist_group("browser")

MARKUP = "</title></script>\"'><img src=x onerror=alert(1)>{{ 7 * 7 }}"
OFFLINE = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-quic",
    "--disable-sync",
]
PHONE = {"width": 360, "height": 740}


@pytest.fixture(scope="module")
def browser():
    installed = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=installed, args=OFFLINE)


@pytest.fixture(scope="module")
def front_page(tmp_path_factory):
    folder = write_project(tmp_path_factory.mktemp("lake"), 48, tangled=True)
    project = find_project(folder)
    entries = as_live(read_entries([], project, project.environment(), {}), breached={"bronze_orders"})
    odd = Contract(
        name="odd",
        description=MARKUP + "w" * 300,
        owners={"gatekeeper": MARKUP},
        on_failure="continue",
        columns={"a": {"values": ["<b>x</b>"], "description": MARKUP}},
    )
    common = {
        "owners": odd.owners,
        "plan": odd.plan(),
        "contract": odd,
        "table": MARKUP,
        "above": (entries[0].id,),
    }
    closed = Entry(
        id="odd", name=MARKUP, reading=Reading(GateStatus(False, "closed_by_hand", MARKUP)), **common
    )
    unread = replace(closed, id="unread", name="unread", reading=Reading(None), notes=(MARKUP,))
    return build.write(build.Site([*entries, closed, unread], "lake", "prod", NOW), folder / "site")


@contextmanager
def visiting(browser, path, *, later=timedelta(0), **options):
    """Opens a page, and afterwards makes sure that nothing was fetched, refused or thrown."""
    with browser.new_context(offline=True, **options) as context:
        page, problems = context.new_page(), []
        page.clock.set_fixed_time(NOW + later)
        page.on("request", lambda request: request.is_navigation_request() or problems.append(request.url))
        for event in ("console", "pageerror"):
            page.on(event, lambda problem: problems.append(problem))
        page.goto(path.as_uri())
        yield page
        assert not problems


def listed(page):
    return page.locator("#contracts tbody tr:visible th").all_inner_texts()


def test_an_analyst_finds_a_table_and_follows_it_to_the_root_cause(browser, front_page):
    with visiting(browser, front_page) as page:
        expect(page.locator("#old")).to_be_hidden()
        expect(page.locator("article").first).to_contain_text("bronze_orders")
        expect(page.locator("article").first).to_contain_text("mends the data")
        assert len(listed(page)) == 50

        page.get_by_label("State").select_option("Unknown")
        assert listed(page) == ["unread"]
        page.get_by_label("Owner", exact=True).select_option(label="data-platform")
        expect(page.get_by_text("No contract fits")).to_be_visible()
        page.get_by_label("State").select_option("Closed")
        page.get_by_role("searchbox").fill("SILVER.orders")
        assert listed(page) == ["silver_orders"]

        page.locator("#contracts").get_by_role("link", name="silver_orders", exact=True).click()
        expect(page.get_by_role("heading", name="Do not rely on this data now")).to_be_visible()
        page.locator(".node.breached", has_text="bronze_orders").click()
        expect(page.locator("h1")).to_have_text("bronze_orders")
        assert page.locator("figcaption span").all_inner_texts() == ["Score", "Rows", "Quarantined"]
        broken = page.locator(".promises li", has_text="broken").first
        expect(broken).to_contain_text("Is “NEW”, “PAID” or “SHIPPED”")
        expect(broken).to_contain_text('ColumnValues "status" in')


def test_an_old_site_says_so(browser, front_page):
    with visiting(browser, front_page, later=timedelta(days=3)) as page:
        expect(page.locator("#old")).to_contain_text("read 3 days ago")
        expect(page.locator("#old")).to_be_visible()


def test_with_scripts_off_every_contract_and_chain_can_be_reached(browser, front_page):
    with visiting(browser, front_page, java_script_enabled=False) as page:
        expect(page.get_by_role("searchbox")).to_be_hidden()
        assert len(listed(page)) == 50
        page.get_by_role("link", name="drawings").click()
        assert len({node.get_attribute("href") for node in page.locator(".node").all()}) == 50


def test_users_text_stays_text(browser, front_page):
    for path in (front_page, front_page.parent / "contracts/odd.html"):
        with visiting(browser, path) as page:
            expect(page.locator("main")).to_contain_text(MARKUP)
            expect(page.locator("img")).to_have_count(0)
            expect(page.locator("script")).to_have_count(1)


@pytest.mark.parametrize("scheme", ["light", "dark"])
@pytest.mark.parametrize("name", ["index", "chains", "contracts/odd", "contracts/prod-bronze-orders"])
def test_a_page_fits_a_phone_and_each_state_is_a_legible_word_with_a_shape(browser, front_page, name, scheme):
    with visiting(browser, front_page.parent / f"{name}.html", viewport=PHONE, color_scheme=scheme) as page:
        assert page.evaluate("document.documentElement.scrollWidth") == PHONE["width"]
        paper = luminance(page.evaluate("getComputedStyle(document.body).backgroundColor"))
        assert (paper < 0.1) == (scheme == "dark")
        states = page.locator(".state, .node").evaluate_all(
            "all => all.map(one => [one.textContent.trim(), !!one.querySelector('.icon'), getComputedStyle(one).color])"
        )
        assert states
        for word, has_shape, colour in states:
            darker, lighter = sorted((luminance(colour), paper))
            assert word and has_shape
            assert (lighter + 0.05) / (darker + 0.05) >= 4.5, word


def luminance(colour):
    """As WCAG defines it."""
    channels = (int(part) / 255 for part in colour.removeprefix("rgb(").removesuffix(")").split(","))
    linear = (part / 12.92 if part <= 0.04045 else ((part + 0.055) / 1.055) ** 2.4 for part in channels)
    return sum(weight * part for weight, part in zip((0.2126, 0.7152, 0.0722), linear, strict=True))
