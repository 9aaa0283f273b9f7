"""Whether a variant can take part in a race: this CPU runs it, the examples can prove it, and a folder can hold it."""

from dataclasses import dataclass, replace
from pathlib import Path

from runner.backends.base import RunContext
from runner.errors import JobError
from runner.job.admission import check_backend
from runner.job.context import Context
from runner.job.job import resolve
from runner.job.package import shipped_as
from runner.job.scenarios import make_scenario
from runner.job.shipping.interface import CheckHonoured
from runner.machine.cores import place
from runner.models.data.survey import survey
from runner.models.source import GRAPHS
from runner.pipeline.settings import GenerationSettings
from runner.results.limits import Limits
from runner.results.verdicts.proven import fewest_examples
from runner.schema.root import Config
from runner.status import Status


@dataclass(frozen=True)
class Eligibility:
    context: Context
    limits: Limits
    # As the model was saved, if the race generates.
    generation: GenerationSettings | None
    ships: bool

    def why_not(self, config: Config) -> str | None:
        if getattr(config.backend, "holds_out", False) and count_examples(config) < 2:
            return "it calibrates on your examples. Give some with inputs=FILE."
        return self._why_not_shipped(config) if self.ships else None

    def could_be_proven(self, config: Config) -> bool:
        return not config.backend.is_lossy or count_judged(config) >= fewest_examples(self.limits)

    def can_be_served(self, config: Config) -> bool:
        reads_examples = config.inputs and self.context.job.original.spec.source.kind not in (*GRAPHS, "function")
        return bool(reads_examples) and self._why_not_shipped(config) is None

    def has_its_precision(self, config: Config) -> bool:
        """False for 16 bits that this CPU lacks."""
        if config.backend.dtype == "float32" or config.hardware.device != "cpu":
            return True
        try:
            check_backend(self.context, resolve(config).subject, place(config.hardware))
        except JobError as error:
            # A runtime that is not installed yet cannot tell.
            return error.status != Status.UNSUPPORTED or error.extra is not None
        return True

    def _why_not_shipped(self, config: Config) -> str | None:
        generates = config.scenario.kind == "generation"
        shipped = shipped_as(resolve(config).subject, RunContext(place(config.hardware)), generates=generates)
        if shipped is None:
            return "no predict.py can run it without this project. Drop --ship to race it."
        if not (generates and self.generation):
            return None
        changes = make_scenario(config.scenario).generation_changes()
        needs = sorted({*self.generation.needs} - {"num_beams"} | changes.keys() - {"cache_implementation"})
        asked = replace(self.generation, config=self.generation.config | changes, needs=needs)
        try:
            if needs:
                self.context.ask_once(CheckHonoured(shipped.runtime, asked))
        except JobError as error:
            # A runtime that is not installed yet cannot tell, and is asked again when it is shipped.
            return str(error) if error.status == Status.UNSUPPORTED else None
        return None


def count_examples(config: Config) -> int:
    count = survey(Path(config.inputs).expanduser(), config.columns).count if config.inputs else 0
    return min(count, config.max_examples or count)


def count_judged(config: Config) -> int:
    """Not those that calibrate it. An embedder judges both texts of a pair."""
    count = resolve(config).used_examples or count_examples(config)
    has_pairs = config.inputs and any(
        one.pair for one in survey(Path(config.inputs).expanduser(), config.columns).roles
    )
    return 2 * count if has_pairs else count
