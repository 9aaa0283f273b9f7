"""dry_run=true: the candidates of a race, and what is left out."""

from collections.abc import Iterator

from runner.job.context import SweepResources
from runner.results.limits import Limits
from runner.runs.race.candidates import Candidates
from runner.runs.sweep.forecast import forecasts
from runner.runs.sweep.outlook import Outlook
from runner.views.text import counted, plain


def list_candidates(candidates: Candidates, limits: Limits, resources: SweepResources) -> Iterator[str]:
    configs = [candidate.brief().config for candidate in candidates.all]
    left_out = dict(candidates.left_out)
    count = 0
    yield plain(f"Candidates for {configs[0].model}, from the sweep preset {candidates.preset_name}:")
    for candidate, forecast in zip(candidates.all, forecasts(configs, resources), strict=True):
        if forecast.outlook in (Outlook.UNSUPPORTED, Outlook.WOULD_FAIL):
            left_out[candidate.name.partition(",")[0]] = forecast.reason
        else:
            count += 1
            yield f"  {candidate.name}{' (done before)' if forecast.outlook == Outlook.DONE else ''}"
    if keys := candidates.tuning.keys:
        yield f"Then, from the leader: {', '.join(key.rpartition('.')[2] for key in keys)}."
    if limits.sizes_a_service:
        yield "Then, under load, the variants that lead:"
        yield from (f"  {loaded.name.partition(', ')[2]}" for loaded in candidates.under_load(candidates.all[0]))
    yield from (plain(f"Left out {name}: {reason}") for name, reason in left_out.items())
    yield f"{counted(count, 'candidate')}. Nothing ran."
