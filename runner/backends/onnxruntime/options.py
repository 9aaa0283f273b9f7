"""ONNX Runtime's options."""

from collections.abc import Iterable
from dataclasses import asdict, dataclass, field

from runner.codec import JsonObject
from runner.errors import UsageError, suggest
from runner.machine.cores import Placement
from runner.pipeline.settings import RuntimeSettings
from runner.schema.groups import GraphOptions
from runner.schema.option import leaves, option

FILE = "model.onnx"
CPU = "CPUExecutionProvider"
CUDA = "CUDAExecutionProvider"
TENSORRT = "TensorrtExecutionProvider"
# The highest opset that each of torch.onnx's exporters writes.
TORCHSCRIPT_OPSET = 20
DYNAMO_OPSET = 25
LEVELS = {0: "ORT_DISABLE_ALL", 1: "ORT_ENABLE_BASIC", 2: "ORT_ENABLE_EXTENDED", 99: "ORT_ENABLE_ALL"}
PASSES = (
    "inline",
    "fold_constants",
    "rewrite",
    "remove_unused",
    "lift_constants",
    "deduplicate_weights",
    "common_subexpressions",
)


@dataclass
class Optimization:
    """The keys of backend.optimization_config, with their defaults."""

    optimization_level: int = 99
    enable_transformers_specific_optimizations: bool = False
    enable_gelu_approximation: bool = False
    disabled_optimizers: list[str] = field(default_factory=list)


_OPTIMIZATION = asdict(Optimization())
_O2 = {"optimization_level": 2, "enable_transformers_specific_optimizations": True}
_O3 = {**_O2, "enable_gelu_approximation": True}
_LEVELS: dict[str | None, JsonObject] = {None: {}, "O1": {"optimization_level": 1}, "O2": _O2, "O3": _O3, "O4": _O3}
SESSION_ATTRIBUTES = ("enable_cpu_mem_arena", "enable_mem_pattern", "enable_mem_reuse", "use_deterministic_compute")
_SESSION_ENTRIES = ("session.", "optimization.", "mlas.", "ep.")
_CALIBRATION = ("method", "percentile", "moving_average", "symmetric")
_METHODS = ("minmax", "entropy", "percentile")


@dataclass
class OnnxRuntimeOptions(GraphOptions):
    exporter: str = option(
        "dynamo",
        "Which of torch.onnx's exporters; fallback tries them in this order.",
        choices=("dynamo", "torchscript", "fallback"),
    )
    provider: str = option(
        "auto", "The execution provider; auto follows hardware.device.", choices=("auto", CPU, CUDA, TENSORRT)
    )
    provider_options: JsonObject = option({}, "Settings of the CUDA or TensorRT provider, by its own names.")
    session_options: JsonObject = option(
        {}, f"{', '.join(SESSION_ATTRIBUTES)}, and config entries such as session.intra_op.allow_spinning."
    )
    use_io_binding: bool | None = option(
        None, "Bind inputs and outputs to buffers on the device; null means on a GPU, where it saves copies."
    )
    auto_optimization: str | None = option(
        None,
        "O1 is the basic passes; O2 adds the extended ones and fuses attention; O3 approximates GELU; O4 is O3 in "
        "float16, for GPUs. null is all of the runtime's own passes, and no more.",
        choices=("O1", "O2", "O3", "O4"),
    )
    optimization_config: JsonObject = option({}, f"Changes to auto_optimization: {', '.join(_OPTIMIZATION)}.")
    auto_quantization: str | None = option(
        None,
        "The hardware to quantise for; null is right on every x86 CPU. Naming one turns quantisation on.",
        choices=("arm64", "avx2", "avx512", "avx512_vnni", "tensorrt"),
    )
    calibration_config: JsonObject = option(
        {}, f"For int8-static: method ({', '.join(_METHODS)}), {', '.join(_CALIBRATION[1:])}."
    )

    @property
    def optimization(self) -> Optimization:
        off: JsonObject = {} if self.runtime_optimization else {"optimization_level": 0}
        return Optimization(**_LEVELS[self.auto_optimization] | off | self.optimization_config)

    @property
    def runs_passes(self) -> bool:
        """Whether onnxscript's optimiser is a stage of its own."""
        return bool(self.optimize or self.disabled_passes)

    @property
    def exporter_optimizes(self) -> bool:
        return self.optimize is None and not self.disabled_passes

    @property
    def calibration_method(self) -> str:
        return str(self.calibration_config.get("method", "minmax")).lower()

    def provider_for(self, placement: Placement) -> str:
        if self.provider != "auto":
            return self.provider
        return CPU if placement.gpu is None else CUDA

    def providers(self, placement: Placement) -> list[tuple[str, JsonObject]]:
        """Each with its settings."""
        gpu, provider = placement.gpu, self.provider_for(placement)
        defaults: dict[str, JsonObject] = {
            CPU: {},
            CUDA: {"device_id": gpu, "use_tf32": 0},
            TENSORRT: {
                "device_id": gpu,
                "trt_fp16_enable": self.dtype == "float16",
                "trt_int8_enable": self.quantization == "int8-static",
            },
        }
        # TensorRT leaves unsupported operators to the next provider.
        rest = [(CUDA, defaults[CUDA])] if provider == TENSORRT else []
        return [(provider, defaults[provider] | self.provider_options), *rest]

    def runtime_settings(self, placement: Placement) -> RuntimeSettings:
        tuning = self.optimization
        entries = {"optimization.enable_gelu_approximation": tuning.enable_gelu_approximation}
        options = {
            "file": FILE,
            "providers": self.providers(placement),
            "optimization_level": LEVELS[tuning.optimization_level],
            "disabled_optimizers": tuning.disabled_optimizers,
            "inter_op_threads": placement.inter_op_threads or 1,
            "session_options": entries | self.session_settings(),
        }
        return RuntimeSettings(placement.threads, options, streams=placement.streams)

    def session_settings(self) -> JsonObject:
        return dict(leaves(self.session_options))

    def implied(self) -> dict[str, str]:
        values = {"dtype": "float16"} if self.auto_optimization == "O4" else {}
        if self.auto_quantization and self.quantization == "none":
            static = self.auto_quantization == "tensorrt" or self.calibration_config
            values["quantization"] = "int8-static" if static else "int8"
        return values

    def idle_options(self) -> dict[str, str]:
        idle = super().idle_options()
        del idle["opset"]
        if self.optimize is False:
            idle["disabled_passes"] = "backend.optimize=true"
        if not self.quantization.startswith("int8"):
            idle["auto_quantization"] = "backend.quantization=int8 or int8-static"
        if self.quantization != "int8-static":
            idle["calibration_config"] = "backend.quantization=int8-static"
        return idle

    def validate(self) -> None:
        _check_names("optimization_config", self.optimization_config, _OPTIMIZATION)
        _check_names("disabled_passes", map(str, self.disabled_passes), PASSES)
        if "percentile" in self.calibration_config and self.calibration_method != "percentile":
            raise UsageError("backend.calibration_config.percentile needs its method=percentile.")
        _check_names("calibration_config", self.calibration_config, _CALIBRATION)
        _check_names("calibration_config.method", [self.calibration_method], _METHODS)
        level = str(self.optimization.optimization_level)
        _check_names("optimization_config.optimization_level", [level], ("0", "1", "2", "99"))
        settings = self.session_settings()
        for name in settings:
            if name.endswith("num_threads"):
                raise UsageError(f"backend.session_options.{name}: use hardware.threads or hardware.inter_op_threads.")
            if name == "graph_optimization_level":
                raise UsageError(f"backend.session_options.{name}: use backend.optimization_config.optimization_level.")
        attributes = [name for name in settings if not name.startswith(_SESSION_ENTRIES)]
        _check_names("session_options", attributes, SESSION_ATTRIBUTES)
        defaults = {**dict.fromkeys(SESSION_ATTRIBUTES, True), **_OPTIMIZATION}
        for name, value in {**settings, **self.optimization_config}.items():
            if name in defaults and type(value) is not type(defaults[name]):
                raise UsageError(f"backend: {name}={value} needs a value like {str(defaults[name]).lower()}.")


def _check_names(key: str, names: Iterable[str], choices: Iterable[str]) -> None:
    for name in names:
        if name not in choices:
            raise UsageError(f"backend.{key} has no {name}. {suggest(name, choices)}")
