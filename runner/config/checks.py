"""Rules that involve more than one option's type and range. They need no ML library and no network."""

import os
import re
import shutil
from collections.abc import Callable
from pathlib import Path
from typing import Any

from runner.config.hydra_settings import SECRET
from runner.errors import UsageError, suggest
from runner.extras import require_extra
from runner.job.scenarios import make_scenario, scenario_class
from runner.models.data.arrivals import read_arrivals
from runner.models.data.sampling import sample_size
from runner.models.source import GRAPHS, SUITE_PREFIX, parse_source, source_of
from runner.models.tasks import TASKS
from runner.schema.examples import Columns
from runner.schema.groups import MAX_TOKENS, UNKNOWN
from runner.schema.hardware import HardwareOptions
from runner.schema.launchers import ProcessOptions
from runner.schema.load import LoadOptions
from runner.schema.option import leaves
from runner.schema.pipeline import PipelineOptions
from runner.schema.root import Config
from runner.schema.units import parse_ids, parse_minutes, parse_size

_TASK_SPELLINGS = {
    "sentiment-analysis": "text-classification",
    "ner": "token-classification",
    "summarization": "text2text-generation",
    "translation": "text2text-generation",
    "embedding": "sentence-similarity",
    "reranking": "text-ranking",
    "image-text-to-text": "image-to-text",
}


def check_job(config: Config) -> None:
    """Also puts equal values in one form, so that they name the same job."""
    _check_model(config)
    _check_inputs(config)
    _check_hardware(config.hardware)
    _check_ranks(config)
    _check_labels(config)
    config.backend.validate()
    config.scenario.validate()
    shapes = config.scenario.input_shapes
    if shapes.batch_size * shapes.sequence_length > MAX_TOKENS:
        raise UsageError(f"scenario.input_shapes: batch_size × sequence_length is beyond the limit of {MAX_TOKENS:,}.")
    if config.forward_kwargs and make_scenario(config.scenario).generates:
        raise UsageError("forward_kwargs do not reach a generation. Use scenario.generate_kwargs.")
    if config.no_weights and config.check and config.backend.dtype == UNKNOWN:
        raise UsageError("A server's answers cannot be checked against random weights. Add check=false.")
    if config.tolerance is not None and not config.check:
        raise UsageError("tolerance has no effect with check=false. Drop one of them.")
    if config.nvtx:
        require_extra("nvtx", "nvtx=true", UsageError)
    if isinstance(config.launcher, ProcessOptions):
        _parsed("launcher.max_memory", config.launcher.max_memory, parse_size)
    _check_baseline(config)
    if isinstance(config.scenario, LoadOptions):
        _check_load(config, config.scenario)


def _check_load(config: Config, options: LoadOptions) -> None:
    if options.arrivals_file:
        read_arrivals(Path(options.arrivals_file).expanduser())
    if config.ranks() != (1, 1) or config.launcher.kind == "torchrun":
        raise UsageError("scenario=load runs on one node, and has no ranks. Use scenario.replicas instead.")
    if options.replicas > 1 and not isinstance(config.launcher, ProcessOptions):
        raise UsageError("scenario.replicas needs a process for each. Use launcher=process.")
    if config.baseline_python or config.baseline_model or config.fail_over is not None:
        raise UsageError(
            "scenario=load has no speed-up, so baseline_model, baseline_python and --fail-over have nothing to judge. "
            "Run it for each side, and give the two folders to `compare`."
        )


def _check_labels(config: Config) -> None:
    for key, value in leaves({"meta": config.meta, "env": config.env}):
        if isinstance(value, list) or "\0" in str(value):
            raise UsageError(f"{key}: give one word, number or text.")
    for name, value in config.env.items():
        if not re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII) or isinstance(value, dict):
            raise UsageError(f"env.{name} is no name of an environment variable. Use letters, digits and _.")
        if SECRET.fullmatch(name):
            raise UsageError(f"env.{name} would be stored with the job's config. Export it in your shell instead.")
    config.env = {name: str(value) for name, value in config.env.items() if value is not None}


def _check_baseline(config: Config) -> None:
    needing = {
        "baseline_python": config.baseline_python,
        "baseline_model": config.baseline_model,
        "--fail-over": config.fail_over,
    }
    for key, value in needing.items():
        if value is not None and (config.baseline == "none" or not isinstance(config.launcher, ProcessOptions)):
            raise UsageError(f"{key} needs a baseline, and a launcher other than inline.")
    if config.fail_over is not None and not config.waits:
        raise UsageError("--fail-over needs the jobs to end, and launcher.wait=false does not wait. Drop one.")
    if config.baseline_python is not None:
        config.baseline_python = _interpreter(config.baseline_python)
    if (model := config.baseline_model) is None:
        return
    kind = parse_source(model, "baseline_model").kind
    if model.startswith(SUITE_PREFIX):
        raise UsageError(f"baseline_model={model} is a suite's model. Name a Hub model, a folder or a function.")
    if config.inputs is not None and kind in ("builtin", "function"):
        raise UsageError(f"`inputs` go through each model's own preprocessor, and {model} has none. Drop `inputs`.")
    if config.no_weights and kind in ("function", "gguf", *GRAPHS):
        raise UsageError(f"no_weights cannot apply to baseline_model={model}, which brings its own weights. Drop it.")


def _check_model(config: Config) -> None:
    kind = source_of(config).kind
    config.task = _TASK_SPELLINGS.get(config.task, config.task)
    if config.task != "auto" and config.task not in TASKS:
        raise UsageError(f"task={config.task} is unknown. {suggest(config.task, ['auto', *TASKS])}")
    if config.revision is not None and kind != "hub":
        raise UsageError(f"revision applies to Hub models, and model={config.model} is none. Drop it.")
    if config.no_weights and kind == "function":
        raise UsageError("no_weights cannot apply to FILE.py:FUNCTION, which makes its own weights. Drop it.")
    if kind in (*GRAPHS, "gguf") and (config.no_weights or config.forward_kwargs):
        raise UsageError(f"model={config.model} is converted already. Drop no_weights and forward_kwargs.")
    if (config.reference or "").startswith(SUITE_PREFIX):
        raise UsageError(f"reference={config.reference} is a suite's model. Name a Hub model, a folder or a function.")
    if scenario_class(config.scenario.kind).measures_export and (kind in GRAPHS or config.inputs is not None):
        raise UsageError(
            f"scenario={config.scenario.name} exports a PyTorch model for made-up inputs. "
            "For a converted model or for `inputs`, use scenario=inference."
        )
    if config.reference is not None and parse_source(config.reference, "reference").kind in GRAPHS:
        raise UsageError(
            f"reference={config.reference} is a converted model. Name the PyTorch model that it came from."
        )


def _check_inputs(config: Config) -> None:
    is_pipeline = isinstance(config.scenario, PipelineOptions)
    if getattr(config.backend, "redo_share", 0) and not is_pipeline:
        raise UsageError("backend.redo_share is a step of a shipped folder's pipeline. Add scenario=pipeline.")
    if is_pipeline and (config.inputs is None or config.forward_kwargs):
        raise UsageError(
            "scenario=pipeline answers your examples. Add inputs=FILE and drop any forward_kwargs, or use "
            "scenario=inference."
        )
    if config.inputs is None:
        if config.max_examples is not None or config.own_lengths is not None:
            raise UsageError("max_examples and own_lengths have no effect without `inputs`. Add that, or drop them.")
        if config.columns != Columns() or config.chat_template != "auto":
            raise UsageError("columns and chat_template have no effect without `inputs`. Add that, or drop them.")
        return
    if parse_source(config.reference or config.model).kind not in ("hub", "folder", "gguf"):
        raise UsageError(
            f"`inputs` go through the model's own preprocessor, and {config.reference or config.model} has none. "
            "Name a Hub model or a saved folder as `model`, or as the `reference` of a converted one."
        )
    if getattr(config.scenario, "min_sequence_length", None):
        raise UsageError("scenario.min_sequence_length makes up prompts, and `inputs` brings its own. Drop one.")
    sample_size(Path(config.inputs).expanduser(), config.columns, config.max_examples)


def _check_hardware(hardware: HardwareOptions) -> None:
    if not re.fullmatch("cpu|cuda(:[0-9]{1,2})?", hardware.device):
        raise UsageError(
            f"hardware.device={hardware.device} is unknown. {suggest(hardware.device, ['cpu', 'cuda', 'cuda:N'])}"
        )
    if hardware.threads == 0:
        raise UsageError("hardware.threads=0: give at least 1, or null or -1 for one on each physical core.")
    if hardware.threads == -1:
        hardware.threads = None
    hardware.cores = _parsed("hardware.cores", hardware.cores, parse_ids)
    hardware.device_ids = _parsed("hardware.device_ids", hardware.device_ids, parse_ids)
    if hardware.device_ids and hardware.device != "cuda":
        raise UsageError(f"hardware.device_ids needs hardware.device=cuda, not {hardware.device}.")
    _parsed("hardware.slurm.time", hardware.slurm.time, parse_minutes)
    _parsed("hardware.slurm.memory", hardware.slurm.memory, parse_size)
    for key in ("partition", "account", "qos", "constraint"):
        if re.search(r"\s", getattr(hardware.slurm, key) or ""):
            raise UsageError(f"hardware.slurm.{key} holds a space or a line break, which Slurm's names cannot.")


def _check_ranks(config: Config) -> None:
    per_node, nodes = config.ranks()
    ids = config.hardware.device_ids or ()
    if len(ids) not in (0, per_node) and not getattr(config.backend, "device_map", None):
        raise UsageError(
            f"hardware.device_ids names {len(ids)} GPUs for {per_node} ranks. Give one for each rank of "
            "launcher=torchrun, or spread one model over them with backend.device_map=auto."
        )
    if (per_node * nodes > 1 or config.launcher.kind == "torchrun") and config.baseline_python:
        raise UsageError("baseline_python runs one process, and not ranks. Use launcher=process.")


def _parsed(key: str, value: Any, parse: Callable[[Any], Any]) -> Any:
    try:
        return None if value is None else parse(value)
    except ValueError as error:
        raise UsageError(f"{key}={value}: {error}.") from error


def _interpreter(given: str) -> str:
    path = Path(given).expanduser()
    found = shutil.which(path / "bin" / "python" if path.is_dir() else path)
    if found is None:
        raise UsageError(f"baseline_python={given} is no Python interpreter or environment folder. Check the path.")
    # Not resolved: an environment's python is a link, and its target knows nothing of the environment.
    return os.path.abspath(found)  # noqa: PTH100
