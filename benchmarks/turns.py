"""Our worker, taking turns with a script that has none of our code."""

import contextlib
import json
import signal
import subprocess
import sys
from pathlib import Path

from runner.config.expand import expand
from runner.config.presets import Presets
from runner.job.build import build
from runner.job.context import Context
from runner.job.folder import JobFolder
from runner.job.job import resolve
from runner.job.methods.turns import TURN
from runner.job.model_process import ModelProcess
from runner.job.prepare import prepare
from runner.job.worker.files import INPUTS
from runner.machine.cores import place
from runner.results.stats.samples import Round, Samples
from runner.results.stats.speedup import noise_interval


@contextlib.contextmanager
def our_side(arguments, shared):
    """The steps of a job up to its timing. `ModelProcess(*them)` then loads the same worker as a job does."""
    [config] = expand([*arguments, "cache_dir=cache"], Presets(), sweeping=False)
    context = Context(resolve(config), shared, JobFolder(Path()))
    with context.held:
        prepared = prepare(context, place(config.hardware), context.job.original)
        yield context, prepared, build(context, prepared, context.job.subject)


def against_bare_loop(name, arguments, shared, pairs=12, turns=24):
    """Of two equal processes, the one that loads first can stay 3% slower. So each side is first in half the pairs."""
    samples = Samples()
    for pair in range(pairs):
        with our_side(arguments, shared) as (context, prepared, built):
            model = built.files.folder if built.files else built.spec.source.location
            script = Path(__file__).with_name(name)
            command = [
                sys.executable,
                script,
                built.variant.backend.runtime,
                model,
                prepared.entry.folder / INPUTS,
                str(prepared.placement.threads),
            ]
            if pair % 2:
                ours = ModelProcess(context, prepared, built)
            with _started(command) as bare:
                bare_round(bare, prepared.placement.cores[0])
                if not pair % 2:
                    ours = ModelProcess(context, prepared, built)
                context.pause_last()
                for turn in range(turns):
                    core = context.last_core = prepared.placement.cores[turn // 2 % len(prepared.placement.cores)]
                    for side in ("ours", "bare") if turn % 2 else ("bare", "ours"):
                        if side == "ours":
                            samples.baseline.append(ours.run_round(TURN))
                            context.pause_last()
                        else:
                            samples.job.append(Round(bare_round(bare, core), pair))
    return noise_interval(samples)


@contextlib.contextmanager
def _started(command):
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as bare:
        try:
            yield bare
        finally:
            bare.kill()  # It may be stopped, and would then be waited for without end.


def bare_round(bare, core):
    bare.send_signal(signal.SIGCONT)
    bare.stdin.write(b"%d\n" % core)
    bare.stdin.flush()
    times = json.loads(bare.stdout.readline())
    bare.send_signal(signal.SIGSTOP)
    return times


def shown(ratio):
    return f"{ratio.value:.3f} (95%: {ratio.low:.3f} to {ratio.high:.3f})"
