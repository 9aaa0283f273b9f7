from pathlib import Path

import pytest


@pytest.fixture
def show(cli, page):
    def open_page(*arguments, at=""):
        assert cli("aggregate", *(arguments or ["out"]), "--out", "out").code in (0, 1)
        page.goto(f"{Path('out/report.html').resolve().as_uri()}#{at}")

    return open_page
