"""The options that every backend and every scenario has."""

from dataclasses import dataclass, field

from runner.schema.option import option

DTYPES = ("float32", "float16", "bfloat16")
MAX_SECONDS = 86_400
MAX_TOKENS = 2**24


class Section:
    """Rules that involve several of a group's options."""

    def validate(self) -> None:
        """Raises UsageError for options that contradict each other."""

    def idle_options(self) -> dict[str, str]:
        """The options that do nothing under the others' values, each with what it needs."""
        return {}


@dataclass
class BackendOptions(Section):
    name: str = ""  # The preset's name; filled in.
    runtime: str = ""  # The module that implements it; set by the preset.
    dtype: str = option("float32", "The precision to compute in.", choices=DTYPES)
    quantization: str = option("none", "How the model is quantised.", choices=("none",))
    use_cache: bool = option(True, "Keep keys and values from token to token. Only generation has such a cache.")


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
        20.0, "Stop narrowing the speed-up's interval after this many seconds.", low=0, high=MAX_SECONDS
    )
    target_error: float = option(
        0.02, "Measure until the speed-up's interval is within this share of it.", low=0.0001, high=0.5
    )
    memory: bool = option(True, "Report peak memory.")
    energy: bool = option(False, "Report joules and CO2 per call, from RAPL or as a labelled estimate.")
