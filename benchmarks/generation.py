"""Does the harness add to a generation's time? Our worker takes turns with a bare `generate`."""

import contextlib

from common import Targets, scratch
from turns import against_bare_loop, shown

from runner.job.context import SweepResources

# Short generations, so that what we add to each weighs more, and there are more turns.
WORK = ["model=distilbert/distilgpt2", "scenario=generation", "scenario.new_tokens=16"]

targets = Targets()
with scratch(), contextlib.closing(SweepResources()) as shared:
    ratio = against_bare_loop("bare_generate.py", WORK, shared, pairs=6, turns=16)
    targets.judge(abs(ratio.value - 1) <= 0.03, f"ours / bare generate = {shown(ratio)}; target within 3%")
targets.exit()
