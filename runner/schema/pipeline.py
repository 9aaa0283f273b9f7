"""The options of scenario=pipeline."""

from dataclasses import dataclass

from runner.schema.groups import MAX_TOKENS, ScenarioOptions
from runner.schema.option import option


@dataclass
class PipelineOptions(ScenarioOptions):
    warmup_runs: int = option(1, "Untimed calls after the first one.", low=0, high=1_000_000)
    iterations: int = option(8, "Time at least this many calls.", low=1, high=10_000_000)
    batch_tokens: int = option(
        512, "Texts are sorted by length, and the model gets this many tokens at a time.", low=1, high=MAX_TOKENS
    )
    streams: int | None = option(
        1, "Calls of the model that run at once and share its threads; null is one for each thread.", low=1, high=4096
    )
    warmup_all: bool = option(
        True, "Where their lengths differ, answer every example before timing: a runtime keeps kernels for each shape."
    )

    def streams_on(self, threads: int) -> int:
        """More streams than threads or records would idle."""
        return min(self.streams or threads, threads, self.input_shapes.batch_size)
