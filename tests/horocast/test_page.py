"""The page, in a real browser."""

from contextlib import contextmanager
from types import SimpleNamespace

import pytest
from selenium.webdriver import Keys

from benchmarks.harness.graphs import wait_for
from horocast.demo.local import Local
from horocast.streams.metrics import Reading
from horocast.web.server import serving
from tests.horocast.browser import chromium
from tests.horocast.shop import ITEMS, MARKUP, USERS, learned, orders


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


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
        assert texts("#rate p") == [f"{6 * len(USERS)} in all"] and len(texts("#chart .trace")) == 2
        assert texts("#disk-key bdi") == ["item", "user"]
        assert (len(texts("#disk .point.t0")), len(texts("#disk .point.t1"))) == (
            len(ITEMS),
            len(USERS),
        )

        search = browser.find_element("id", "search")
        search.send_keys("<IMG")
        wait_for(lambda: texts("#matches bdi") == [MARKUP], 60)
        search.send_keys(Keys.ENTER)
        wait_for(lambda: texts("#node-name") == [MARKUP], 60)
        assert texts(".candidate a")[0] == "milk" and texts(".reasons > span")[0] == "6 Mar"
        assert texts("#neighbours bdi") == [near["node"] for near in graph.neighbours(MARKUP)]
        assert "<b>bold</b>" in texts(".candidate a")
        assert not texts("main img, #graph b") and browser.title == "Horocast"

        graph.feed(orders([7]))
        graph.close()
        wait_for(lambda: "8 Mar 2026" in texts("#node-about")[0], 60)
        loaded = browser.execute_script("return performance.getEntries().map(e => e.name)")
        assert all("127.0.0.1:" in name for name in loaded if "//" in name)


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
