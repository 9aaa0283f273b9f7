"""The options of scenario=export."""

from dataclasses import dataclass

from runner.schema.groups import MAX_SECONDS, ScenarioOptions
from runner.schema.option import option


@dataclass
class ExportOptions(ScenarioOptions):
    warmup_runs: int = option(3, "Untimed calls after the first one.", low=0, high=1_000_000)
    duration: float = option(0.5, "Time calls for at least this many seconds.", low=0, high=MAX_SECONDS)
    max_duration: float = option(
        2.0,
        "Stop narrowing the speed-up's interval, and repeating disturbed rounds, after this many seconds.",
        low=0,
        high=MAX_SECONDS,
    )
    target_error: float = option(
        0.1, "Stop once the speed-up is known this well; 0.02 means ±2%.", low=0.0001, high=0.5
    )
    dynamic: bool = option(False, "Export for any batch size, length and image size, and check a second shape too.")
    keep_graphs: bool = option(
        False, "Keep the exported, the optimised and the runtime's graph in the job's folder.", operator=True
    )
