"""Is the web app idle while a job is timed, with its page open? Needs Chromium and the web and dev extras."""

import re
import subprocess
import time
from pathlib import Path

import psutil
from common import RUNNER, Targets, chromium_page, scratch


def is_timing():
    return any(file.read_text() == "run" for file in Path("outputs").glob("*/*/.stage"))


targets = Targets()
with scratch(), subprocess.Popen([*RUNNER, "serve", "--port", "0"], stdout=subprocess.PIPE, text=True) as server:
    try:
        with chromium_page() as page:
            page.goto(re.search(r"http://\S+", server.stdout.readline())[0])
            page.get_by_role("tab", name="All options").click()
            page.get_by_role("button", name="Run", exact=True).click()
            while not is_timing():
                page.wait_for_timeout(200)
            page.wait_for_timeout(3000)
            process = psutil.Process(server.pid)
            start, used = time.monotonic(), sum(process.cpu_times()[:2])
            while is_timing():
                share = (sum(process.cpu_times()[:2]) - used) / max(seconds := time.monotonic() - start, 1)
                page.wait_for_timeout(500)
    finally:
        server.terminate()
targets.judge(share <= 0.02, f"the server uses {share:.1%} of a core over {seconds:.0f} s of timing; at most 2%")
targets.exit()
