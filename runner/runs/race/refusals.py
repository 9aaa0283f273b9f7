"""What `decide` refuses before anything runs."""

from collections.abc import Collection
from pathlib import Path

from runner.errors import UsageError
from runner.models.data.survey import survey
from runner.results.limits import Limits
from runner.runs.race.candidate import BATCH_SIZE
from runner.schema.root import Config

UNDER_LOAD = tuple(
    f"scenario.{name}" for name in ("replicas", "max_batch_size", "max_wait_ms", "arrivals", "through_server")
)


def check_keys(given: Collection[str], limits: Limits) -> None:
    for key in given:
        if key in UNDER_LOAD and not limits.sizes_a_service:
            raise UsageError(f"{key} is for a service under load. Add --rate REQUESTS_A_SECOND, or drop it.")
    if limits.sizes_a_service and BATCH_SIZE in given:
        raise UsageError(
            f"With --rate, a request is one example. Use scenario.max_batch_size in place of {BATCH_SIZE}."
        )


def check_launcher(config: Config) -> None:
    if config.launcher.kind != "process":
        raise UsageError(
            f"decide times its candidates in turns on one machine, so it takes no launcher={config.launcher.name}. "
            "Leave that out, or use launcher=slurm."
        )


def check_config(config: Config, limits: Limits) -> None:
    check_launcher(config)
    if config.scenario.kind not in ("inference", "pipeline", "generation"):
        raise UsageError(f"decide takes no scenario={config.scenario.name}. Drop it; for traffic, add --rate.")
    if config.scenario.kind == "pipeline" and limits.sizes_a_service:
        raise UsageError("--rate times requests under load, which go through the pipeline. Drop scenario=pipeline.")
    if not config.check or config.fail_fast or config.fail_over is not None:
        raise UsageError(
            "decide checks every candidate, and goes on when one fails. Drop check, fail_fast and fail_over."
        )
    if (limits.max_ttft_ms or limits.max_tpot_ms) and config.scenario.kind != "generation":
        raise UsageError(
            f"--max-ttft-ms and --max-tpot-ms are for a model that generates. Use --max-p95-ms for {config.model}."
        )
    if limits.minimise and config.hardware.price_per_hour is None:
        raise UsageError("--minimise cost needs a price. Add hardware.price_per_hour=PRICE.")
    found = survey(Path(config.inputs).expanduser(), config.columns) if config.inputs else None
    if limits.max_accuracy_drop is not None and not (found and (found.labelled or found.transcribed)):
        raise UsageError(
            "--max-accuracy-drop needs examples with labels. Give them with inputs=FILE, or use --min-agreement."
        )
