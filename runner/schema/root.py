"""One job's whole config."""

from dataclasses import dataclass, field
from typing import Any

from runner.codec import JsonObject
from runner.schema.examples import Columns
from runner.schema.groups import BackendOptions, ScenarioOptions
from runner.schema.hardware import HardwareOptions
from runner.schema.launchers import LauncherOptions, SlurmOptions
from runner.schema.option import option

GROUPS = ("backend", "scenario", "hardware", "launcher")
# What the runner adds to a config for its own use.
NOT_SETTINGS = ("baseline_backend", "idle_options", "recipe", "arguments")


@dataclass
class Config:
    model: str = option(
        "builtin:bert-small",
        "A Hub id, a local folder, builtin:NAME, FILE.py:FUNCTION, or an ONNX, OpenVINO or GGUF model.",
    )
    suite: str | None = option(
        None, "Run a job for each model of this preset from conf/suite/.", identity=False, operator=True
    )
    models: Any = option(
        None,
        "Which of the suite's models to run: names, globs, numbers such as 0-4,7, all, head or tail.",
        identity=False,
        operator=True,
    )
    reference: str | None = option(
        None, "For a converted or quantised `model`: its original, which gives the right answers and the baseline."
    )
    inputs: str | None = option(
        None, "Your own examples: a text, CSV, JSON, Parquet or Excel file, or a folder of images or audio."
    )
    max_examples: int | None = option(None, "Use a seeded sample of this many of the examples.", low=1)
    own_lengths: bool | None = option(
        None, "Let each example keep its length. null does so unless you set scenario.input_shapes.sequence_length."
    )
    task: str = option("auto", "What the model does; auto finds it from the model.")
    revision: str | None = option(None, "The branch, tag or commit of a Hub model.")
    no_weights: bool = option(False, "Use seeded random weights, and download none.")
    trust_remote_code: bool = option(False, "Run Python code that comes with the model.", operator=True)
    forward_kwargs: JsonObject = option({}, "More arguments for the model's forward.")
    seed: int = option(42, "Seeds the inputs and any random weights.", low=0, high=2**32 - 1)
    tag: str = option("", "Free text that tells runs apart.")
    baseline: str = option(
        "pytorch", "The backend preset to compare each job with. self is the job's own backend; none times it alone."
    )
    baseline_python: str | None = option(
        None, "Run the baseline in this Python interpreter or environment folder.", operator=True
    )
    baseline_model: str | None = option(
        None,
        "The baseline runs this model, such as the last release's. Add baseline=self so that nothing else differs.",
        operator=True,
    )
    fail_over: float | None = option(
        None,
        "The slowdown that fails a gate, such as 0.05. --fail-over 5% sets it.",
        low=0,
        operator=True,
    )
    check: bool = option(True, "Compare the answers with PyTorch eager in float32.")
    tolerance: float | None = option(None, "The largest relative error that passes; null follows the precision.", low=0)
    save_model: bool = option(False, "Keep the converted model in the job's folder.", operator=True)
    profile: str | None = option(
        None,
        "After the timing, profile the export's Python code, or the operators of one call.",
        choices=("python", "ops"),
    )
    nvtx: bool = option(
        False, "Mark each step and stage with an NVTX range, for Nsight. Needs the nvtx extra.", operator=True
    )
    output_dir: str | None = option(
        None,
        "Where results go; null means outputs/<date>_<time>. An existing one is resumed.",
        identity=False,
        operator=True,
    )
    cache_dir: str | None = option(
        None,
        "Where exports and reference outputs are kept; null means your cache folder.",
        identity=False,
        operator=True,
    )
    push_to: str | None = option(
        None, "Afterwards, push the results to this Hub dataset.", identity=False, operator=True
    )
    max_parameters: int | None = option(
        None, "A larger model is unsupported, before its weights are downloaded.", low=1, identity=False, operator=True
    )
    delete_cache: bool = option(
        False, "Afterwards, remove the model files that this run downloaded.", identity=False, operator=True
    )
    sweep: str | None = option(
        None, "A preset from sweeps/; the command line still wins.", identity=False, operator=True
    )
    rerun: bool = option(
        False, "Measure finished jobs again, and keep their earlier results.", identity=False, operator=True
    )
    fail_fast: bool = option(False, "Stop at the first job that fails.", identity=False, operator=True)
    dry_run: bool = option(
        False, "List the jobs, and which are unsupported or done; run none.", identity=False, operator=True
    )
    verbose: bool = option(
        False, "Show the libraries' output, which otherwise goes only to job.log.", identity=False, operator=True
    )
    backend: BackendOptions = field(default_factory=BackendOptions)
    scenario: ScenarioOptions = field(default_factory=ScenarioOptions)
    hardware: HardwareOptions = field(default_factory=HardwareOptions)
    launcher: LauncherOptions = field(default_factory=LauncherOptions)
    # The preset that `baseline` names, resolved, so that a queued job does not depend on conf/. None: no pairing.
    baseline_backend: JsonObject | None = None
    # How a suite's model is built, for the same reason.
    recipe: JsonObject | None = None
    # The KEY=VALUE arguments that give this job alone.
    arguments: list[str] = field(default_factory=list, compare=False)
    # The keys of options that do nothing in this job, such as scenario.num_beams in a greedy one.
    idle_options: list[str] = field(default_factory=list, compare=False)
    chat_template: str = option(
        "auto",
        "When to apply the model's chat template: auto for chats, true for plain prompts too, false never.",
        choices=("auto", "true", "false"),
    )
    columns: Columns = field(default_factory=Columns)
    meta: JsonObject = option({}, "Your own labels, such as meta.commit=1a2b. Each becomes a column.", operator=True)
    env: JsonObject = option(
        {}, "Environment variables of the job and its baseline, such as env.OMP_PROC_BIND=true.", operator=True
    )
    objective: str | None = option(
        None, "The column that hydra/sweeper=optuna improves, such as latency_p95_ms.", identity=False, operator=True
    )

    @property
    def waits(self) -> bool:
        """Whether the command waits for its jobs to end."""
        return not isinstance(self.launcher, SlurmOptions) or self.launcher.wait

    def ranks(self) -> tuple[int, int]:
        """How many on each node, and how many nodes."""
        nodes = self.hardware.slurm.nodes if self.launcher.kind == "slurm" else 1
        return getattr(self.launcher, "nproc_per_node", 1), nodes
