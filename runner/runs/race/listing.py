"""dry_run=true: the candidates of a race, and what is left out."""

from collections.abc import Iterator

from runner.job.context import SweepResources
from runner.results.verdicts.recommend import Limits
from runner.runs.race.candidates import Field
from runner.runs.sweep.forecast import forecasts
from runner.runs.sweep.outlook import Outlook
from runner.views.text import counted, plain


def list_candidates(field: Field, limits: Limits, resources: SweepResources) -> Iterator[str]:
    configs = [candidate.brief().config for candidate in field.candidates]
    left_out = dict(field.left_out)
    count = 0
    yield plain(f"Candidates for {configs[0].model}, from the sweep preset {field.preset_name}:")
    for candidate, forecast in zip(field.candidates, forecasts(configs, resources), strict=True):
        if forecast.outlook in (Outlook.UNSUPPORTED, Outlook.WOULD_FAIL):
            left_out[candidate.name.partition(",")[0]] = forecast.reason
        else:
            count += 1
            yield f"  {candidate.name}{' (done before)' if forecast.outlook == Outlook.DONE else ''}"
    if limits.sizes_a_service:
        yield "Then, under load, the variants that lead:"
        yield from (f"  {own.name.partition(', ')[2]}" for own in field.under_load(field.candidates[0]))
    yield from (plain(f"Left out {name}: {reason}") for name, reason in left_out.items())
    yield f"{counted(count, 'candidate')}. Nothing ran."
