"""Does the harness add to a training step's time? Our worker takes turns with a bare training loop."""

import contextlib

from common import MINILM, Targets, scratch
from turns import against_bare_loop, shown

from runner.job.context import SweepResources

WORK = [f"model={MINILM}", "task=text-classification", "scenario=training", "scenario.warmup_runs=5"]

targets = Targets()
with scratch(), contextlib.closing(SweepResources()) as shared:
    ratio = against_bare_loop("bare_training.py", [*WORK, "scenario.dataset_size=2"], shared, pairs=6, turns=36)
targets.judge(abs(ratio.value - 1) <= 0.03, f"ours / bare training loop = {shown(ratio)}; target within 3%")
targets.exit()
