import pytest

from tests.support.page import Page, start_browser

# Each browser starts once, so its tests stay in one process.
_BROWSERS = [pytest.param(name, marks=pytest.mark.xdist_group(name)) for name in ("chromium", "firefox")]


@pytest.fixture(scope="session")
def downloads(tmp_path_factory):
    return tmp_path_factory.mktemp("downloads")


@pytest.fixture(scope="session", params=_BROWSERS)
def driver(request, downloads):
    with start_browser(request.param, downloads) as started:
        yield started


@pytest.fixture
def page(driver, downloads):
    """Fails the test if a script does, or if the page asks the network for anything."""
    opened = Page(driver, downloads)
    yield opened
    assert opened.faults() == []


@pytest.fixture
def emulate(driver):
    """Sends commands of Chromium's Emulation domain, and undoes them."""

    def send(command, **settings):
        driver.execute_cdp_cmd(f"Emulation.{command}", settings)

    yield send
    send("setEmulatedMedia", media="", features=[])
    send("setTouchEmulationEnabled", enabled=False)


@pytest.fixture
def show(cli, page):
    def open_page(*arguments, at=""):
        assert cli("aggregate", *(arguments or ["out"]), "--out", "out").code in (0, 1)
        page.open(at)

    return open_page
