"""Does taking turns change a job's median? One worker is timed alone and in turns, in alternating stretches."""

import contextlib
import sys

from common import MINILM, Targets, scratch
from turns import our_side, shown

from runner.jobs.context import SweepResources
from runner.jobs.measure import start_baseline
from runner.jobs.model_process import ModelProcess
from runner.machine.clock import RoundPlan
from runner.machine.yardstick import time_yardstick
from runner.methods.turns import TURN
from runner.stats.samples import Round, Samples, all_seconds
from runner.stats.speedup import noise_interval

STRETCHES = 30


def stretch(context, job, baseline):
    """About half a second of rounds, as each method plans them."""
    rounds = []
    for turn in range(4 if baseline else 3):
        if baseline and turn % 2:
            baseline.run_round(TURN)
        rounds.append(job.run_round(TURN if baseline else RoundPlan(1, 1)))
        if baseline and not turn % 2:
            baseline.run_round(TURN)
        time_yardstick(context.last_core)
    return Round(all_seconds(rounds))


targets = Targets()
with scratch(), contextlib.closing(SweepResources()) as shared:
    for name in sys.argv[2:] or ("pytorch", "onnxruntime", "openvino"):
        model, other = sys.argv[1] if sys.argv[1:] else MINILM, "openvino" if name == "pytorch" else "pytorch"
        with our_side([f"model={model}", f"backend={name}", f"baseline={other}"], shared) as (context, *built):
            job, samples = ModelProcess(context, *built), Samples()
            baseline, _ = start_baseline(context, job)
            for _ in range(STRETCHES):
                samples.job.append(stretch(context, job, None))
                samples.baseline.append(stretch(context, job, baseline))
        ratio = noise_interval(samples)
        targets.judge(abs(ratio.value - 1) <= 0.03, f"{name}: in turns / alone = {shown(ratio)}; target within 3%")
targets.exit()
