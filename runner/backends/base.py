"""The interface for a backend's author.

The smallest backend subclasses `Backend`, and its `load` returns a session with `forward` and `read_back`. All else is
optional. A backend or a session opts in by having a protocol's methods; it need not inherit from the protocol.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Protocol, runtime_checkable

from runner.codec import JsonObject
from runner.errors import Unsupported
from runner.models.prompts import PromptFacts
from runner.schema.groups import BackendOptions

if TYPE_CHECKING:
    import numpy as np

    from runner.machine.cores import Placement
    from runner.models.checks.continuations import Continuation
    from runner.models.checks.predictions import Prediction
    from runner.models.decoding import Decoding, Generation
    from runner.models.model import Inputs, Model
    from runner.models.source import ModelSpec
    from runner.schema.load import LoadOptions

# What a process imports in order to build a model.
TORCH_IMPORTS = (
    "torch",
    "transformers.modeling_utils",
    "transformers.modeling_layers",
    "transformers.models.auto.modeling_auto",
    "transformers.generation.utils",
    "transformers.pipelines",
    "runner.models.load",
    "runner.models.preprocessing",
    "runner.models.prompt_builder",
    "runner.models.generate_loop",
)


# 1. What every backend needs


class Backend(ABC):
    """A runtime. The parent process imports this class too, so import the runtime's library only inside methods."""

    Options: ClassVar[type[BackendOptions]] = BackendOptions
    # Imported once a sweep, in a process from which the timed ones are forked.
    imports: ClassVar[tuple[str, ...]] = ()
    # False if a process misbehaves when it is forked after importing the runtime. Its workers are then spawned.
    forkable: ClassVar[bool] = True
    # Distributions whose versions are reported, and key the cache.
    packages: ClassVar[tuple[str, ...]] = ()
    # If pyproject.toml has an extra that is named after the backend's folder: the modules that it brings.
    extra_modules: ClassVar[tuple[str, ...]] = ()
    # Whether its sessions satisfy Profiles.
    profiles: ClassVar[bool] = False
    # False if what it exports serves only the processor and the kind of device that it was made on.
    portable: ClassVar[bool] = True
    # Other backends whose code makes its files, so that a change to them is not served from the cache.
    builds_on: ClassVar[tuple[type[Backend], ...]] = ()
    # Whether the model's tokenizer is downloaded even without `inputs`.
    needs_tokenizer: ClassVar[bool] = False
    # Whether it needs `RunContext.private_folder`.
    starts_a_server: ClassVar[bool] = False
    # Whether its session under load, and its shipped runtime, batch the prompts of many threads that call at once.
    batches_requests: ClassVar[bool] = False

    def __init__(self, options: Any) -> None:
        self.options = options
        self.run_context = RunContext()

    @property
    def compiles_in_first_call(self) -> bool:
        """If so, scenario=export reports the first call as the compile stage."""
        return False

    @property
    def has_streams(self) -> bool:
        """Whether its session and its shipped runtime have a `run(inputs)` for `Placement.streams` threads at once."""
        return False

    @property
    def batches_prompts(self) -> bool:
        """Whether `decide` should try a language model with several prompts at a time."""
        return False

    @property
    def needs_whole_answers(self) -> bool:
        """Whether it guesses ahead. Past its end a text repeats itself, so forced tokens would flatter the guesses."""
        return False

    @property
    def runs_elsewhere(self) -> bool:
        """Whether a server that we did not start runs the model. Its CPU time then does not count as disturbance."""
        return False

    def program_versions(self) -> dict[str, str]:
        """The versions of programs that are not Python packages, such as a server. Runs in a worker."""
        return {}

    def admit(self, *, generates: bool, dynamic: bool) -> None:
        """Raises Unsupported for options that cannot go together, on any machine. Runs in the parent."""
        options = self.options
        if options.optimize is not None or options.disabled_passes or not options.runtime_optimization:
            raise Unsupported(
                f"backend={options.name} has no graph optimisation that can be switched. Drop backend.optimize, "
                "backend.disabled_passes and backend.runtime_optimization, or use backend=onnxruntime."
            )

    def admit_load(self, traffic: LoadOptions) -> None:
        """Like `admit`, for scenario=load."""
        if self.batches_requests and traffic.max_wait_ms:
            raise Unsupported(f"backend={self.options.name} gathers its own batches. Drop scenario.max_wait_ms.")

    def extra(self) -> str | None:
        """The optional part of the install that these options need."""
        return None

    @abstractmethod
    def check(self, placement: Placement) -> None:
        """Raises Unsupported for what cannot work here, whatever the model. Runs in a worker, before any loading."""

    @abstractmethod
    def load(self, model: ModelSpec, export: Path | None, placement: Placement) -> Session:
        """`export` is the folder that `export()` filled, for a backend that converts."""

    def shipped(self, placement: Placement, *, generates: bool) -> Shipped | None:
        """None if a folder without this project cannot run the model as it was measured."""
        return None

    def loading_code(self, folder: Path) -> str:
        """Python that loads what was converted into `folder`, from beside that folder."""
        return ""


@dataclass
class RunContext:
    """What a worker tells a backend before it exports or loads."""

    placement: Placement | None = None
    # Whether scenario.dynamic asks for a model that takes any size.
    dynamic: bool = False
    # Names a new stage, such as compile, so that a failure or a timeout is reported in that stage.
    progress: Callable[[str | None], None] = lambda stage: None
    # The model, and the user's name for it and its task.
    spec: ModelSpec | None = None
    model_name: str = ""
    task: str = ""
    # For an engine: the folder of the job's inputs, and what it must know of all its prompts before it loads.
    prepared: Path | None = None
    prompts: PromptFacts = field(default_factory=PromptFacts)
    # For a backend that starts a server: a short path that only this user may enter, and a way to have it stopped.
    private_folder: Path | None = None
    on_close: Callable[[Callable[[], None]], object] = lambda undo: None
    # For `Backend.shipped`: the folder that the conversion filled, once there is one.
    files: Path | None = None


class Session(Protocol):
    """A loaded model."""

    def read_back(self) -> RuntimeInfo:
        """Called after the first call, so that compilation has happened."""


@runtime_checkable
class RunsForward(Protocol):
    """A session that can do a forward pass."""

    def forward(self, inputs: dict[str, np.ndarray]) -> Call:
        """Puts `inputs` in the runtime's own form and on its device."""


@dataclass
class Call:
    # One call, complete when it returns. This alone is timed.
    run: Callable[[], object]
    # One more call, with its outputs in the model's order.
    answers: Callable[[], list[np.ndarray]]
    # Off the clock, just before each call.
    before: Callable[[], object] | None = None
    # Off the clock, just after each timed call. It gets the clock's reading at the start, and returns what to store.
    after: Callable[[float], JsonObject] | None = None
    # Once for each timed call, when its round is over. What it returns is stored too.
    later: Callable[[], JsonObject] | None = None
    # The outputs' names, where the runtime knows them.
    names: list[str] = field(default_factory=list)


@dataclass
class RuntimeInfo:
    """What really ran, as the runtime reports it. A job that asked for something else is unsupported.

    If a server does not report a field, give UNKNOWN, or None for a number.
    """

    device: str
    dtype: str
    threads: int | None
    inter_op_threads: int | None = None
    details: JsonObject = field(default_factory=dict)
    # Message and remedy of each thing that the user should know.
    cautions: list[tuple[str, str]] = field(default_factory=list)


# 2. Converting, quantising and shipping: optional methods of a backend


@runtime_checkable
class Converts(Protocol):
    """A backend that runs a converted file. Conversion has a process of its own, and its result is cached."""

    export_imports: ClassVar[tuple[str, ...]]

    def export_options(self) -> JsonObject:
        """The options that change the file."""

    def export(self, model: Model, example: Inputs, folder: Path) -> Export: ...


@runtime_checkable
class Refines(Protocol):
    """A backend that optimises or quantises. That has its own process and cache entry, so one conversion serves all."""

    refine_imports: ClassVar[tuple[str, ...]]

    def refine_options(self) -> JsonObject | None:
        """The options that change the result; None if there is nothing to do."""

    def refine(self, material: RefineInputs, folder: Path) -> Export: ...


@runtime_checkable
class Adopts(Protocol):
    """A backend that runs models which were converted elsewhere."""

    # Kinds of Source.
    formats: ClassVar[tuple[str, ...]]

    def adopt(self, file: Path, folder: Path, *, generates: bool) -> Export:
        """Leaves `folder` as this backend's own conversion would."""


@dataclass
class RefineInputs:
    """What `refine` works from."""

    spec: ModelSpec
    # The folder that the conversion filled, for a backend that converts.
    source: Path | None
    # Batches to calibrate on; they are prompts if the job `generates`.
    calibration: list[dict[str, np.ndarray]]
    generates: bool
    placement: Placement


@dataclass
class Export:
    """What a conversion wrote, read back from its files."""

    exporter: str
    weights_dtype: str | None
    # None where the graph takes any size.
    input_shapes: dict[str, list[int | None]]
    # Stored with what really ran.
    details: JsonObject = field(default_factory=dict)
    # As in RuntimeInfo.
    cautions: list[tuple[str, str]] = field(default_factory=list)
    # The number of nodes of each operator.
    operators: dict[str, int] = field(default_factory=dict)


@dataclass(frozen=True)
class Shipped:
    """The backend's part of the pipeline. Its sessions must load the model by the same code and settings."""

    # As package.module:Class. The module is copied into the folder, so of ours it may import only runner.pipeline.
    runtime: str
    # The distributions that it needs, and what it finds in `RuntimeSettings.options`.
    packages: list[str]
    settings: JsonObject = field(default_factory=dict)
    # Environment variables for trying the folder on this machine. They are not shipped.
    variables: dict[str, str] = field(default_factory=dict)


# 3. Generation


@runtime_checkable
class Generates(Protocol):
    """A backend for scenario=generation."""

    # Like `Backend.imports`, in groups that build on each other.
    generation_imports: ClassVar[tuple[tuple[str, ...], ...]]

    def load_generator(self, model: ModelSpec, export: Path | None, placement: Placement) -> Session:
        """A Generator, or a session that has its `generation` and satisfies Predicts or Continues."""


@runtime_checkable
class ConvertsGenerator(Protocol):
    """A backend that converts, and needs other files for generation than for a forward pass."""

    def export_generator(self, model: Model, example: Inputs, folder: Path) -> Export: ...


class Generator(Session, Protocol):
    """A session that can generate. Prompts are padded as transformers pads them: a decoder's on the left.

    To be shipped or to transcribe, it also needs a `runtime` that satisfies runner.pipeline.generation.Generates.
    """

    def generation(self, prompt: dict[str, np.ndarray], decoding: Decoding) -> Generation: ...

    def logits_along(self, prompt: dict[str, np.ndarray], tokens: np.ndarray, steps: list[int]) -> np.ndarray:
        """The logits at `steps`, as batch × step × vocabulary, of a generation that is made to choose `tokens`."""


@runtime_checkable
class Predicts(Protocol):
    """A session that generates and, in place of `logits_along`, tells some log-probabilities."""

    def predictions(self, tokens: list[int], positions: list[int]) -> list[Prediction]:
        """For each position, given the tokens before it. Where it can, it includes the token that stands there."""


@runtime_checkable
class Continues(Protocol):
    """A session that generates, and cannot be fed tokens. It is checked on its own greedy text."""

    def continuations(self, prompt: dict[str, np.ndarray], new_tokens: int) -> list[Continuation]: ...


@runtime_checkable
class Served(Protocol):
    """A session whose model runs in a server process. The server's memory and CPU time count, not the session's."""

    def server_ids(self) -> list[int]:
        """The server's process ids. Empty for a server that we did not start."""


@runtime_checkable
class Steps(Protocol):
    """A session that batches requests in this process, in steps during which no other Python thread can run."""

    def before_each_step(self, let_requests_in: Callable[[], None]) -> None: ...


# 4. Training


@runtime_checkable
class Trains(Protocol):
    """A backend for scenario=training."""

    def load_trainer(self, model: ModelSpec, placement: Placement, arguments: JsonObject) -> Trainer: ...


class Trainer(Session, Protocol):
    """A session that can train."""

    def feed(self, batches: list[dict[str, np.ndarray]]) -> None:
        """Puts the next step's batches on the device."""

    def step(self) -> None: ...

    def last_step(self) -> dict[str, float]:
        """Its `loss`, and its `forward_s`, `backward_s` and `optimizer_s`."""

    def first_step(self, batch: dict[str, np.ndarray]) -> list[np.ndarray]:
        """The untrained model's loss and gradient norm, without dropout. The session need not train afterwards."""


# 5. Telling more of what ran: optional methods of a session


@runtime_checkable
class Compiles(Protocol):
    """A session that may compile when it is called. Timing starts only once it has stopped doing so."""

    def compiled_graphs(self) -> int: ...


@runtime_checkable
class Inspects(Protocol):
    """A session that can find out which kernels run. That costs memory, so it is asked after the last round.

    If `inspect` loads the model again, set `inspects_a_copy = True`. It is then skipped when memory is short.
    """

    def inspect(self, call: Call) -> JsonObject:
        """More details of what really ran."""


@runtime_checkable
class Profiles(Protocol):
    """A session that can time its operators. Its backend sets `profiles`."""

    def profile(self, bind: Callable[[], Call], calls: int, trace: Path) -> list[Operator]:
        """Also writes a Chrome trace. `bind` gives the job's call on the session as it is by then."""


@dataclass
class Operator:
    """One kind of operator in a profile, summed over all calls."""

    name: str
    count: int
    seconds: float


@runtime_checkable
class ShowsGraph(Protocol):
    """A session whose runtime rewrites the graph as it loads it."""

    def write_graph(self, folder: Path) -> None: ...


# 6. Helpers for the `details` of a RuntimeInfo or an Export


# The quantization_method of a model whose values are rounded, but which gains nothing by it.
SIMULATED = "simulated"
# Details of a job on a GPU: the products that ran on the CPU, and how many int8 ones missed their int8 kernel.
CPU_KERNELS = "cpu_kernels"
INT8_FALLBACKS = "int8_fallbacks"
# What makes a runtime's answers differ from the library's even where its logits are the same, such as a shorter window.
APPROXIMATES = "approximates"
# The detail `checked_by` of an engine: what it gives that can be compared with the reference.
BY_LOGITS = "logits"
BY_LOG_PROBABILITIES = "log-probabilities"
BY_OWN_LOG_PROBABILITIES = "log-probabilities of its own tokens"
BY_NEXT_TOKENS = "next tokens"


def describe_generation(ran: RuntimeInfo, kv_cache: str | None, *, all_logits: bool) -> RuntimeInfo:
    """Adds what can differ between two runtimes' generations. `kv_cache` is its type, or None without one."""
    ran.details |= {"kv_cache": kv_cache or "off", "prompt_logits": "all positions" if all_logits else "last position"}
    if all_logits:
        message = "It computes logits for every position of the prompt, where the last would do."
        ran.cautions.append((message, "Allow for that in the TTFT of long prompts."))
    if kv_cache and kv_cache not in (ran.dtype, ran.details.get("autocast")):
        ran.cautions.append((f"Its KV cache is {kv_cache}, not {ran.dtype}.", "Allow for that in long generations."))
    return ran


def describe_quantization(kind: str, method: str, quantized: int, weighted: int) -> JsonObject:
    """Details for a model in which `quantized` of the `weighted` matrix products and convolutions are quantised."""
    if not quantized:
        return {}
    counts = {"quantized_operators": quantized, "weighted_operators": weighted}
    return {"quantization": kind, "quantization_method": method, **counts}


def dominant_type(sizes: Iterable[tuple[str, int]]) -> str | None:
    """The type that holds the most values, from pairs of type and count."""
    totals: Counter[str] = Counter()
    for name, count in sizes:
        totals[name] += count
    return totals.most_common(1)[0][0] if totals else None
