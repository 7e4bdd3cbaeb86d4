import pytest
from selenium.webdriver import ActionChains, Keys
from selenium.webdriver.support.select import Select

from tests.browser import start_chromium
from tests.commands import serve_workspace
from tests.daemons import wait_until


@pytest.fixture(scope="module")
def browser():
    with start_chromium() as browser:
        yield browser


def find(browser, selector):
    return browser.find_element("css selector", selector)


def count_drawn_shapes(browser, layer):
    script = "return map.queryRenderedFeatures().filter(f => f.sourceLayer == arguments[0]).length"
    return browser.execute_script(script, layer)


def test_map_page_draws_each_model_and_shows_a_clicked_estimate(browser, service):
    browser.get(f"{service.base_url}/map")
    wait_until(find(browser, "#key").is_displayed)
    find(browser, "#key").send_keys("first", Keys.ENTER)
    wait_until(lambda: count_drawn_shapes(browser, "height") > 500)
    assert "5–8 m" in find(browser, "#legend").text
    wait_until(lambda: "Click for an estimate" in find(browser, "#note").text)
    example = service.get("/v1/release").json()["models"]["height"]["examples"][0]
    point = {"lon": example["lon"], "lat": example["lat"]}
    stored = service.get("/v1/point", params=point).json()["height"]
    browser.execute_script("map.setZoom(19)")
    ActionChains(browser).click(find(browser, "canvas")).perform()
    text = find(browser, ".maplibregl-popup").text
    assert stored["building_id"] in text
    assert float(text.split()[0]) == pytest.approx(stored["height_best_m"], abs=0.051)
    assert "90% interval" in text

    browser.execute_script("map.setZoom(15)")
    for layer, target in ("energy", "energy"), ("wellbeing", "wellbeing.income"):
        Select(find(browser, "#layer")).select_by_value(target)
        wait_until(lambda layer=layer: count_drawn_shapes(browser, layer) > 50)
    faults = [e["message"] for e in browser.get_log("browser") if e["level"] == "SEVERE"]
    assert [fault for fault in faults if "401" not in fault] == []


def test_openapi_page_example_request_succeeds(browser, height_town):
    with serve_workspace(height_town) as client:
        browser.get(str(client.base_url))
        find(browser, "[data-path='/v1/height']").click()
        find(browser, "button.execute").click()
        assert '"found": true' in find(browser, ".live-responses-table pre").text
    assert [e for e in browser.get_log("browser") if e["level"] == "SEVERE"] == []
