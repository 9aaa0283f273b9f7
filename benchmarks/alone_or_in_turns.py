"""Does taking turns change a job's median? One worker is timed alone and in turns, in alternating stretches."""

import contextlib
import sys

from common import MINILM, Targets, scratch
from turns import our_side, shown

from runner.job.context import SweepResources
from runner.job.measure import start_baseline
from runner.job.methods.alone import alone
from runner.job.methods.base import Recorder, Trial
from runner.job.methods.turns import TURN
from runner.job.model_process import ModelProcess
from runner.results.stats.samples import Round, Samples, all_seconds
from runner.results.stats.speedup import noise_interval
from runner.schema.groups import ScenarioOptions

STRETCHES = 40


def stretch(job, baseline):
    """About half a second, timed by the job's own method. Returns its calls."""
    schedule = ScenarioOptions(iterations=1, duration=0.2 if baseline else 0.45, max_duration=10)
    trial = Trial(job, baseline, 1, schedule)
    if baseline is None:
        return Round(all_seconds(alone(trial).job))
    recorder, sides = Recorder(trial), (job, baseline)
    while recorder.progress < 1:
        order = -1 if len(recorder.samples.job) % 2 else 1
        recorder.record(*[side.run_round(TURN) for side in sides[::order]][::order])
    return Round(all_seconds(recorder.samples.job))


targets = Targets()
with scratch(), contextlib.closing(SweepResources()) as shared:
    for name in sys.argv[2:] or ("pytorch", "onnxruntime", "openvino"):
        model, other = sys.argv[1] if sys.argv[1:] else MINILM, "openvino" if name == "pytorch" else "pytorch"
        with our_side([f"model={model}", f"backend={name}", f"baseline={other}"], shared) as (context, *built):
            job, samples = ModelProcess(context, *built), Samples()
            baseline, _ = start_baseline(context, job)
            for _ in range(STRETCHES):
                samples.job.append(stretch(job, None))
                samples.baseline.append(stretch(job, baseline))
        ratio = noise_interval(samples)
        targets.judge(abs(ratio.value - 1) <= 0.03, f"{name}: in turns / alone = {shown(ratio)}; target within 3%")
targets.exit()
