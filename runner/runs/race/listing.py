"""dry_run=true: the candidates of a race, and what is left out."""

from collections.abc import Iterator
from pathlib import Path

from runner.job.context import SweepResources
from runner.results.verdicts.recommend import Limits
from runner.runs.race.candidates import Field
from runner.runs.sweep.dry_run import forecast
from runner.runs.sweep.plan import plan
from runner.status import Status
from runner.views.text import counted, plain


def list_candidates(field: Field, limits: Limits, resources: SweepResources) -> Iterator[str]:
    configs = [candidate.brief().config for candidate in field.candidates]
    output, left_out, count = (
        Path(configs[0].output_dir or "outputs/<date>_<time>").expanduser(),
        dict(field.left_out),
        0,
    )
    yield plain(f"Candidates for {configs[0].model}, from the sweep preset {field.preset_name}:")
    for candidate, job in zip(field.candidates, plan(configs, output, resources), strict=True):
        state, reason = forecast(job, resources)
        if state in (Status.UNSUPPORTED, "would fail"):
            left_out[candidate.name.partition(",")[0]] = reason
        else:
            count += 1
            yield f"  {candidate.name}{' (done before)' if state == 'done' else ''}"
    if limits.sizes_a_service:
        yield "Then, under load, the variants that lead:"
        yield from (f"  {own.name.partition(', ')[2]}" for own in field.under_load(field.candidates[0]))
    yield from (plain(f"Left out {name}: {reason}") for name, reason in left_out.items())
    yield f"{counted(count, 'candidate')}. Nothing ran."
