"""The page, in a real browser."""

import threading
import uuid
from contextlib import contextmanager
from types import SimpleNamespace

import pytest
from selenium.webdriver import ActionChains, Keys
from selenium.webdriver.common.actions.pointer_input import PointerInput

from benchmarks.harness.graphs import wait_for
from horocast.demo.local import Local
from horocast.streams.metrics import Reading
from horocast.web.server import serving
from tests.horocast.browser import chromium
from tests.horocast.shop import ITEMS, MARKUP, USERS, learned, orders

LONG = [
    "someone.with.a.long.name@accounts.example.com",
    str(uuid.UUID(int=7)),
    *(f"https://example.com/{'a' * 2000}{n}{'b' * 2000}" for n in (1, 2)),
]
# The page's timers, twenty times as fast.
HURRY = """
const later = setTimeout;
window.setTimeout = (call, ms) => later(call, ms >= 2000 ? ms / 20 : ms);
"""
# Each visible text's contrast with what lies behind it, as WCAG defines it.
WORST_CONTRAST = """
const pen = new OffscreenCanvas(1, 1).getContext("2d", { willReadFrequently: true });
const light = (colours) => {
  for (pen.fillStyle of colours) pen.fillRect(0, 0, 1, 1);
  const [r, g, b] = [...pen.getImageData(0, 0, 1, 1).data].map((c) => c / 255)
    .map((c) => (c <= 0.04045 ? c / 12.92 : ((c + 0.055) / 1.055) ** 2.4));
  return 0.2126 * r + 0.7152 * g + 0.0722 * b + 0.05;
};
const behind = (e) => (e ? [...behind(e.parentElement), getComputedStyle(e).backgroundColor] : []);
return Math.min(...[...document.querySelectorAll("body *")]
  .filter((e) => e.checkVisibility() && [...e.childNodes].some((n) => n.data?.trim()))
  .map((e) => {
    const ink = getComputedStyle(e)[e instanceof SVGElement ? "fill" : "color"];
    const ratio = light([ink]) / light(behind(e));
    return Math.max(ratio, 1 / ratio);
  }));
"""


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        browser.execute_cdp_cmd("Page.addScriptToEvaluateOnNewDocument", {"source": HURRY})
        yield browser


@pytest.fixture(scope="module")
def graph():
    """The shop, with a gap in time, and a customer who has long names and many relations."""
    graph = learned(orders([1, 2, 3, 20, 21]), surprise_rate=1)
    wide = orders([22])[0] | {"source": "wide"}
    rows = [wide | {"relation": f"r{n}"} for n in range(7)]
    later = {"relation": "mailed", "time": "2026-03-22T11:00:00Z", "weight": 9400}
    graph.feed(rows + [wide | later | {"target": n, "id": f"mail-{len(n)}"} for n in LONG[:3]])
    graph.feed(wide | later | {"target": LONG[3]})
    graph.close()
    return graph


@pytest.fixture
def texts(browser, graph):
    with visit(browser, Local(graph), graph.settings) as texts:
        wait_for(lambda: texts("#neighbours a"), 60)
        yield texts
        assert texts("#state") == ["Live"]
    browser.execute_cdp_cmd("Emulation.clearDeviceMetricsOverride", {})


def find(browser, selector):
    return browser.find_element("css selector", selector)


def choose(browser, texts, name):
    find(browser, "#search").clear()
    find(browser, "#search").send_keys(name + Keys.ENTER)
    wait_for(lambda: texts("#node-name") == [name.strip()], 60)


@contextmanager
def visit(browser, watched, settings, token=None):
    """Yields a function that gives the texts of the elements matching a selector."""

    def texts(selector):
        script = "return [...document.querySelectorAll(arguments[0])].map(e => e.textContent)"
        return browser.execute_script(script, selector)

    with serving(watched, settings, "127.0.0.1:0", token) as url:
        browser.get_log("browser")
        browser.get(url.replace("//", f"//anyone:{token}@") if token else url)
        yield texts
        # Script errors, and anything that the content security policy stopped.
        assert [line for line in browser.get_log("browser") if line["level"] == "SEVERE"] == []
        browser.get("about:blank")


def test_it_shows_accuracy_finds_a_node_and_follows_the_stream(browser):
    graph = learned()
    with visit(browser, Local(graph), graph.settings, token="secret") as texts:
        wait_for(lambda: texts("#neighbours a"), 60)
        last = graph.summaries[-1]
        assert float(texts("#mrr b")[0]) == pytest.approx(last["mrr"], abs=6e-4)
        assert float(texts("#mrr p")[0].split()[-1]) == pytest.approx(
            last["baseline_mrr"], abs=6e-4
        )
        assert (
            texts("#rate p")[0] == f"{6 * len(USERS)} in all" and len(texts("#chart .trace")) == 2
        )
        assert texts("#disk-key bdi") == ["item", "user"]
        assert len(texts("#disk .point")) == len(ITEMS) + len(USERS)
        assert "For each user, it forecasts which item comes next" in texts("#intro")[0]
        assert texts("#forecasts h4")[0].endswith(" bought which item next?")

        search = browser.find_element("id", "search")
        search.send_keys("<IMG")
        wait_for(lambda: texts("#matches bdi") == [MARKUP], 60)
        search.send_keys(Keys.ENTER)
        wait_for(lambda: texts("#node-name") == [MARKUP], 60)
        assert texts(".candidate a")[0] == "milk" and texts(".candidate .chip")[0] == "6 Mar"
        assert texts("#recent .event")[0] == f"{MARKUP}boughtmilk6 Mar"
        assert texts("#neighbours bdi") == [near["node"] for near in graph.neighbours(MARKUP)]
        assert "<b>bold</b>" in texts(".candidate a")
        assert not texts("main img, #graph b") and browser.title.startswith("<img src")

        browser.execute_script("document.querySelector('.candidate a').focus()")
        graph.feed(orders([7]))
        wait_for(lambda: "as of 7 Mar" in texts("#node-about")[0], 60)
        graph.close()
        wait_for(lambda: "Before 9 Mar" in texts(".columns")[0], 60)
        assert texts(".candidate a:focus") == ["milk"] and texts("#state") == ["Live"]
        loaded = browser.execute_script("return performance.getEntries().map(e => e.name)")
        assert all("127.0.0.1:" in name for name in loaded if "//" in name)


def test_enter_goes_to_the_name_as_typed_and_not_to_an_earlier_match(browser, texts):
    find(browser, "#search").send_keys("u1")
    wait_for(lambda: texts("#matches a"), 60)
    find(browser, "#search").send_keys("2" + Keys.ENTER)
    wait_for(lambda: browser.title == "u12 · Horocast", 60)
    choose(browser, texts, "alice ")


@pytest.mark.parametrize("width", [320, 1360])
def test_long_names_fit_and_are_told_apart_and_the_chosen_card_is_in_view(browser, texts, width):
    screen = {"width": width, "height": 500, "deviceScaleFactor": 1, "mobile": False}
    browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", screen)
    choose(browser, texts, "wide")
    top = "return document.querySelector('#node').getBoundingClientRect().top"
    wait_for(lambda: 0 <= browser.execute_script(top) <= 250, 60)
    shown = texts("#forecasts > :first-child .candidate a")
    assert set(LONG[:2]) < set(shown) and len(set(shown)) == len(shown)
    assert sum(name.startswith("https://") for name in shown) == 2
    spilling = """return [...document.querySelectorAll('html, .card, .name, .event, h4')]
        .filter((e) => e.scrollWidth > e.clientWidth + 1).map((e) => e.outerHTML.slice(0, 99))"""
    assert browser.execute_script(spilling) == []


def test_lists_are_the_apis_and_lead_to_the_rest_and_the_box_asks_anything(browser, texts, graph):
    def candidates(*question, **more):
        return [each["node"] for each in graph.forecast(*question, **more)["candidates"]]

    choose(browser, texts, "wide")
    assert len(texts("#forecasts .forecast")) == 6 and len(texts("#more button")) == 2
    relation = texts("#more .relation")[0]
    find(browser, "#more button").click()
    wait_for(lambda: texts("#answer h4") == [f"wide {relation} which item next?"], 60)

    choose(browser, texts, "coffee")
    assert texts("#forecasts > :first-child .candidate a") == candidates(
        None, "bought", target="coffee", top=5
    )
    find(browser, "#forecasts button").click()
    everyone = candidates(None, "bought", target="coffee", top=50)
    wait_for(lambda: texts("#answer .candidate a") == everyone, 60)

    find(browser, "#ask summary").click()
    find(browser, "[name=among]").send_keys("u2\nAlicia \nu4")
    find(browser, "[name=exclude]").send_keys("u4")
    find(browser, "#ask form > button").click()
    wait_for(lambda: texts("#answer .candidate a") == ["Alicia", "u2"], 60)
    find(browser, "[name=source]").send_keys("Alicia" + Keys.ENTER)
    wait_for(lambda: texts("#answer h4") == ["How likely is Alicia bought coffee?"], 60)
    assert "rank 1" in texts("#answer .tag")


def test_surprises_have_reasons_and_neighbours_a_type(browser, texts):
    latest = texts("#surprises .event")[:4]
    assert all("weight 9,400" in row and "a link never seen before" in row for row in latest)
    assert "mail-36" in texts("#surprises .tag")
    choose(browser, texts, "alice")
    find(browser, "#of-type [value=user]").click()
    wait_for(lambda: set(texts("#neighbours bdi")) <= {*USERS, "wide"}, 60)


def test_the_disk_fills_its_box_and_a_label_leads_to_its_node_with_zoom(browser, texts):
    spread = """const at = (axis) => [...document.querySelectorAll('#disk .point')]
        .map((e) => e[axis].baseVal.value);
        return Math.max(...['cx', 'cy'].map((a) => Math.max(...at(a)) - Math.min(...at(a))))"""
    assert 400 < browser.execute_script(spread) < 500
    name = next(label for label in texts("#disk text")[1:] if "…" not in label)
    browser.find_elements("css selector", "#disk text")[texts("#disk text").index(name)].click()
    wait_for(lambda: texts("#node-name") == [name], 60)
    assert browser.execute_script(spread) > 800
    find(browser, "#zoom [value='0']").click()
    assert browser.execute_script(spread) < 500


def test_the_chart_shows_a_gap_in_time_and_answers_a_tap(browser, texts):
    boxes = "return [...document.querySelectorAll('#chart .trace.model')].map((e) => e.getBBox())"
    before, after = browser.execute_script(boxes)
    assert after["x"] - before["x"] > 5 * before["width"]
    browser.execute_script("document.querySelector('#chart').scrollIntoView()")
    tap = ActionChains(browser, duration=0, devices=[PointerInput("touch", "finger")])
    tap.pause(0.1).move_to_element_with_offset(find(browser, "#chart"), -80, 0).click().perform()
    assert find(browser, "#tip").is_displayed() and "3 Mar 2026" in texts("#tip")[0]


@pytest.mark.parametrize("theme", ["light", "dark"])
def test_contrast_meets_wcag_aa(browser, texts, theme):
    wanted = {"features": [{"name": "prefers-color-scheme", "value": theme}]}
    browser.execute_cdp_cmd("Emulation.setEmulatedMedia", wanted)
    for tone in ("good", "warn", "bad"):
        script = f"document.querySelector('#state').className = '{tone}';{WORST_CONTRAST}"
        assert browser.execute_script(script) >= 4.5


def test_it_says_when_the_service_is_frozen_starting_or_stalled(browser, graph):
    local, running, ready, gauges = Local(graph), threading.Event(), [True], {"lag": 0}
    watched = SimpleNamespace(
        reader=local.reader,
        readings=lambda: [Reading("intake", 0, gauges), *local.readings()[1:]],
        faults=list,
        ready=lambda: running.wait() and ready[0],  # which holds up the whole server
    )
    running.set()
    with visit(browser, watched, graph.settings) as texts:
        wait_for(lambda: texts("#neighbours a") and texts("#lag p")[0] == "caught up", 60)
        running.clear()
        try:
            wait_for(lambda: texts("#state") == ["Disconnected"], 60)
            assert set(texts("#tiles b")) == {"–"} and "not answering" in texts("#notice")[0]
            assert set(texts("#tiles b + p")) == {"not known while disconnected"}
            ready[0] = False
        finally:
            running.set()
        wait_for(lambda: texts("#state") == ["Starting"], 60)
        assert set(texts("#tiles b + p")) == {"not known until it has started"}
        gauges["stalled:future"], ready[0] = 1, True
        wait_for(lambda: "dated ahead of the clock" in texts("#notice")[0], 60)
        wait_for(lambda: "–" not in texts("#mrr b"), 60)


def test_without_a_model_it_shows_events_and_embeddings(browser):
    graph = learned(model="none")
    with visit(browser, Local(graph), graph.settings) as texts:
        wait_for(lambda: texts("#neighbours a"), 60)
        assert texts("#chart-title") == ["Events by period"]
        assert "--model none" in texts("#forecasts")[0]


def test_without_a_forecaster_it_shows_lag_and_says_where_to_look(browser):
    readings = [Reading("walker", 1, {"lag": 1234})]
    walker = SimpleNamespace(
        reader=None, readings=lambda: readings, faults=list, ready=lambda: True
    )
    with visit(browser, walker, learned([], model="none").settings) as texts:
        wait_for(lambda: texts("#lag b") == ["1,234"], 60)
        assert "forecaster's page" in texts("#notice")[0]
        assert not browser.find_element("id", "search").is_displayed()
