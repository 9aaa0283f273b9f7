"""The options that every backend and every scenario has."""

from dataclasses import dataclass, field

from runner import registry
from runner.codec import JsonObject
from runner.schema.option import option

DTYPES = ("float32", "float16", "bfloat16")
QUANTIZATIONS = ("none", "int8", "int8-static", "int4")
# Stands for what a server does not tell.
UNKNOWN = "unknown"
MAX_SECONDS = 86_400
MAX_TOKENS = 2**24


class Section:
    """Rules that involve several of a group's options."""

    def validate(self) -> None:
        """Raises UsageError for options that contradict each other."""

    def idle_options(self) -> dict[str, str]:
        """The options that do nothing under the others' values, each with what it needs."""
        return {}

    def implied(self) -> dict[str, str]:
        """Values that follow from the other options, unless the command sets them."""
        return {}


@dataclass
class BackendOptions(Section):
    name: str = ""  # The preset's name; filled in.
    runtime: str = ""  # The module that implements it; set by the preset.
    dtype: str = option(
        "float32",
        "The precision to compute in; auto is the checkpoint's own where the runtime has it, else float32.",
        choices=(*DTYPES, "auto"),
    )
    quantization: str = option(
        "none",
        "int8 and int4 need no examples. int8-static is calibrated on your examples, and is often the fastest.",
        choices=QUANTIZATIONS,
    )
    use_cache: bool = option(True, "Keep keys and values from token to token. Only generation has such a cache.")
    opset: int | None = option(None, "The ONNX opset; null is 18, and 23 for generation.", low=18, high=99)
    optimize: bool | None = option(
        None, "Optimise the exported graph in a stage of its own, or not at all; null leaves it to the exporter."
    )
    disabled_passes: list[str] = option([], "Passes that backend.optimize leaves out, such as [fold_constants].")
    runtime_optimization: bool = option(True, "Let the runtime optimise the graph as it loads it.")

    @staticmethod
    def subclass_for(values: JsonObject) -> "type[BackendOptions]":
        return registry.find("runner.backends", values["runtime"], "backend.runtime").Options

    def idle_options(self) -> dict[str, str]:
        return {"opset": "an ONNX backend, such as backend=onnxruntime"}

    @property
    def bits(self) -> int:
        """Of the narrowest numbers that are asked for."""
        if self.quantization != "none":
            return 4 if self.quantization == "int4" else 8
        return 16 if self.dtype.endswith("16") else 32

    @property
    def is_lossy(self) -> bool:
        """Whether it may change answers by more than float32's rounding."""
        return self.bits < 32

    @property
    def adapter(self) -> JsonObject | None:
        """What these options add to the model itself, so that the reference must carry it too."""
        return None


@dataclass
class QuantizingOptions(BackendOptions):
    quantization_config: JsonObject = option({}, "Settings for the quantiser, by its own names.")
    calibration_samples: int = option(128, "Examples to set aside for calibration, up to half.", low=1, high=100_000)

    @property
    def calibrates(self) -> bool:
        return self.quantization == "int8-static"

    @property
    def holds_out(self) -> bool:
        """Whether some examples tune it, so that it must be judged on the others."""
        return self.calibrates

    @property
    def needs_inputs(self) -> bool:
        """Whether the quantised model depends on the job's inputs."""
        return self.calibrates

    def idle_options(self) -> dict[str, str]:
        idle = super().idle_options()
        if not self.holds_out:
            idle["calibration_samples"] = "backend.quantization=int8-static"
        if self.quantization == "none":
            idle["quantization_config"] = "backend.quantization"
        return idle


@dataclass
class GraphOptions(QuantizingOptions):
    """Of a backend that quantises a converted graph."""

    keep_float: float = option(
        0.0, "Leave this share of the layers in float, choosing those that int8 would harm most.", low=0, high=0.9
    )
    redo_share: float = option(
        0.0,
        "For a classifier in scenario=pipeline: answer about this share, the closest calls, again without int8.",
        low=0,
        high=0.9,
    )

    @property
    def calibrates(self) -> bool:
        return super().calibrates or (self.quantization == "int8" and self.keep_float > 0)

    @property
    def holds_out(self) -> bool:
        return self.calibrates or self.redo_share > 0

    def idle_options(self) -> dict[str, str]:
        idle = super().idle_options()
        if not self.quantization.startswith("int8"):
            idle["keep_float"] = idle["redo_share"] = "backend.quantization=int8"
        return idle


@dataclass
class InputShapes:
    batch_size: int = option(2, "Examples in one call.", low=1, high=65_536)
    sequence_length: int = option(16, "Tokens in one example.", low=1, high=1_048_576)
    decoder_sequence_length: int | None = option(
        None, "Tokens fed to an encoder-decoder's decoder; null means sequence_length.", low=1, high=1_048_576
    )
    num_choices: int | None = option(None, "Answers in a multiple-choice question; null means 4.", low=1, high=1024)
    height: int | None = option(None, "Image height; null means the model's own, or 224.", low=1, high=16_384)
    width: int | None = option(None, "Image width; null means the model's own, or 224.", low=1, high=16_384)
    num_channels: int | None = option(None, "Image channels; null means the model's own.", low=1, high=1024)
    audio_sequence_length: int | None = option(
        None, "Samples of raw audio; null means 16,000, which is a second.", low=1, high=57_600_000
    )
    feature_size: int | None = option(None, "Bins of a spectrogram; null means the model's own.", low=1, high=4096)
    nb_max_frames: int | None = option(
        None, "Frames of a spectrogram; null means the model's own, or 100.", low=1, high=360_000
    )


@dataclass
class ScenarioOptions(Section):
    name: str = ""  # The preset's name; filled in.
    kind: str = ""  # The module that implements it; set by the preset.
    input_shapes: InputShapes = field(default_factory=InputShapes)
    warmup_runs: int = option(10, "Untimed calls after the first one.", low=0, high=1_000_000)
    iterations: int = option(10, "Time at least this many calls.", low=1, high=10_000_000)
    duration: float = option(3.0, "Time calls for at least this many seconds.", low=0, high=MAX_SECONDS)
    max_duration: float = option(
        20.0,
        "Stop narrowing the speed-up's interval, and repeating disturbed rounds, after this many seconds.",
        low=0,
        high=MAX_SECONDS,
    )
    target_error: float = option(
        0.02, "Stop once the speed-up is known this well; 0.02 means ±2%.", low=0.0001, high=0.5
    )
    memory: bool = option(True, "Report peak memory.")
    energy: bool = option(False, "Report joules and CO2 per call, from RAPL or as a labelled estimate.")

    @staticmethod
    def subclass_for(values: JsonObject) -> "type[ScenarioOptions]":
        return registry.find("runner.job.scenarios", values["kind"], "scenario.kind").Options
