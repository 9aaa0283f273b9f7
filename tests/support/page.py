"""Using the report page in a browser. Selenium drives it, since Playwright cannot drive Debian's Firefox."""

import csv
import shutil
from pathlib import Path

import pytest
from selenium import webdriver
from selenium.webdriver import ActionChains, Keys
from selenium.webdriver.common.by import By
from selenium.webdriver.support.select import Select
from selenium.webdriver.support.wait import WebDriverWait

from tests.support.running import REPOSITORY

# For what only its developer tools can imitate: a finger, paper, and the system's dark mode. Also, to save time, for
# tests of the page's data whose script other tests run in Firefox.
only_in_chromium = pytest.mark.parametrize(
    "driver", [pytest.param("chromium", marks=pytest.mark.xdist_group("chromium"))], indirect=True
)

_CHROMIUM_FLAGS = (
    *("--headless", "--no-sandbox", "--disable-dev-shm-usage", "--no-first-run"),
    *("--disable-background-networking", "--disable-component-update", "--disable-sync"),
    # Unseen parts of its window, and a GPU that it would emulate.
    "--disable-features=InitialWebUI,PreloadTopChromeWebUI,WebUIOmniboxAimPopup,WebUIOmniboxPopup,WebUIReloadButton",
    *("--disable-gpu", "--disable-software-rasterizer"),
)
_QUIET_FIREFOX = {
    "app.normandy.enabled": False,
    "app.update.disabledForTesting": True,
    "browser.region.update.enabled": False,
    "browser.safebrowsing.update.enabled": False,
    "datareporting.healthreport.uploadEnabled": False,
    "datareporting.policy.dataSubmissionEnabled": False,
    "datareporting.usage.uploadEnabled": False,
    "dom.push.connection.enabled": False,
    "extensions.update.enabled": False,
    "network.captive-portal-service.enabled": False,
    "network.connectivity-service.enabled": False,
    "toolkit.telemetry.unified": False,
    # For the services that have no switch. The page is a file, so it needs no names looked up.
    "network.dns.disabled": True,
}
# Processes that it would start ahead of need, and parts of its window that nobody sees.
_LEAN_FIREFOX = {
    "browser.download.alwaysOpenPanel": False,
    "browser.newtab.preload": False,
    "browser.sessionhistory.max_total_viewers": 0,
    "dom.ipc.processPrelaunch.enabled": False,
    "places.history.enabled": False,
    "ui.prefersReducedMotion": 1,
}
# The page's own policy stops every request, so a breach of it stands for one.
_WATCH = """() => {
    const note = fault => (window.faults ??= []).push(fault);
    addEventListener("error", event => note(event.error?.stack ?? event.message));
    addEventListener("unhandledrejection", event => note(String(event.reason)));
    addEventListener("securitypolicyviolation", event => note(`${event.violatedDirective} ${event.blockedURI}`));
}"""
_WAIT_S = 60


def _program(*names):
    """Given a driver's path, Selenium neither downloads one nor reports its use."""
    installed = [str(REPOSITORY / ".venv-geckodriver/bin" / name) for name in names]
    if not (found := next(filter(None, map(shutil.which, [*names, *installed])), None)):
        pytest.skip(f"needs {names[0]} on the PATH")
    return found


def _chromium(downloads):
    options = webdriver.ChromeOptions()
    options.binary_location, options.enable_bidi = _program("chromium", "chromium-browser"), True
    options.arguments.extend(_CHROMIUM_FLAGS)
    options.add_experimental_option("prefs", {"download.default_directory": str(downloads)})
    return webdriver.Chrome(options, webdriver.ChromeService(_program("chromedriver")))


def _firefox(downloads):
    options = webdriver.FirefoxOptions()
    options.binary_location, options.enable_bidi = _program("firefox-esr", "firefox"), True
    options.add_argument("-headless")
    saving = {"browser.download.folderList": 2, "browser.download.dir": str(downloads)}
    for name, value in (_QUIET_FIREFOX | _LEAN_FIREFOX | saving).items():
        options.set_preference(name, value)
    return webdriver.Firefox(options, webdriver.FirefoxService(_program("geckodriver")))


def start_browser(name, downloads):
    driver = {"chromium": _chromium, "firefox": _firefox}[name](downloads)
    driver.script.pin(_WATCH)
    return driver


class Page:
    """Elements are found by a CSS selector, and controls by the words that a reader sees."""

    def __init__(self, driver, downloads):
        self.driver, self._downloads = driver, downloads
        self.resize(1280, 900)

    def open(self, at=""):
        # Between two addresses that have a #, Firefox's get() does not wait for the new page.
        address = f"{Path('out/report.html').resolve().as_uri()}#{at}"
        self.driver.browsing_context.navigate(context=self.driver.current_window_handle, url=address, wait="complete")

    def reload(self):
        assert self.faults() == []
        self.driver.refresh()

    def faults(self):
        return self.evaluate("window.faults ?? []")

    def resize(self, width, height):
        size = {"width": width, "height": height}
        self.driver.browsing_context.set_viewport(context=self.driver.current_window_handle, viewport=size)

    def evaluate(self, expression, *arguments):
        return self.driver.execute_script(f"return {expression}", *arguments)

    def wait_until(self, condition):
        return WebDriverWait(self.driver, _WAIT_S, poll_frequency=0.02).until(lambda _: condition())

    def each(self, selector, function):
        """What a JavaScript function gives for each element."""
        return self.evaluate(f"[...document.querySelectorAll(arguments[0])].map({function})", selector)

    def texts(self, selector):
        return self.each(selector, "node => node.innerText ?? node.textContent")

    def text(self, selector):
        [found] = self.texts(selector)
        return found

    def count(self, selector):
        return len(self.each(selector, "() => 0"))

    def boxes(self, selector):
        return self.each(selector, "node => node.getBoundingClientRect().toJSON()")

    def buttons(self, words):
        """Those in sight. Tabs count, and the headings of folded parts."""
        read = "node => node.checkVisibility() && node.textContent.includes(arguments[0])"
        return self.evaluate(f"[...document.querySelectorAll('button, summary')].filter({read})", words)

    def field(self, label):
        path = f"//*[@aria-label='{label}'] | //label[normalize-space(text())='{label}']/*"
        return self.driver.find_element(By.XPATH, path)

    def value(self, label):
        return self.field(label).get_property("value")

    def _click(self, element):
        # An element's own click() would wait each time for a page to load.
        self.evaluate("arguments[0].scrollIntoView({block: 'center'})", element)
        return ActionChains(self.driver, duration=0).click(element)

    def press(self, words, which=0):
        self._click(self.buttons(words)[which]).perform()

    def toggle(self, label):
        self._click(self.field(label)).perform()

    def choose(self, label, value):
        Select(self.field(label)).select_by_value(value)

    def fill(self, label, text):
        """Replaces what is there in one edit, since the page draws anew for each."""
        edit = "arguments[0].focus(), arguments[0].select(), document.execCommand('insertText', false, arguments[1])"
        self.evaluate(edit, self.field(label), text)

    def type(self, keys):
        ActionChains(self.driver, duration=0).send_keys(keys).perform()

    def paste(self):
        ActionChains(self.driver, duration=0).key_down(Keys.CONTROL).send_keys("v").key_up(Keys.CONTROL).perform()

    def downloaded(self):
        """The lines of the leaderboard's CSV."""
        file = self._downloads / "leaderboard.csv"
        file.unlink(missing_ok=True)
        self.press("Download CSV")
        self.wait_until(lambda: list(self._downloads.iterdir()) == [file] and file.stat().st_size)
        with file.open(encoding="utf-8-sig", newline="") as lines:
            return list(csv.DictReader(lines))


def ranked(page, *columns):
    """These cells of each line, by default its model and backend."""
    keys = list(columns or ("model", "backend"))
    read = f"line => {keys}.map(key => line.querySelector(`[data-column=${{key}}]`).textContent)"
    return [" ".join(cells).replace("\u00a0", " ") for cells in page.each(".board tbody tr", read)]


def traces(page, chart):
    page.wait_until(lambda: page.count(f"#chart-{chart} .main-svg"))
    return {trace["name"]: trace for trace in page.evaluate(f"document.getElementById('chart-{chart}').data")}
