"""What OpenVINO's CPU device is asked for, and what a compiled model says that it got."""

import openvino

from runner.backends._cpu import int8_target
from runner.backends.openvino import DTYPES, HINTS, OpenVINOOptions
from runner.codec import JsonObject
from runner.errors import Unsupported, suggest
from runner.machine.cores import Placement, physical_cores


def device_settings(core: openvino.Core, options: OpenVINOOptions, placement: Placement) -> JsonObject:
    settings: JsonObject = {
        "PERFORMANCE_HINT": options.performance_hint.upper(),
        "INFERENCE_PRECISION_HINT": HINTS[options.dtype],  # Recent Xeons default to bf16.
        "KV_CACHE_PRECISION": HINTS[options.dtype],  # The default is a lower precision.
        "INFERENCE_NUM_THREADS": placement.threads,
    }
    if placement.threads > physical_cores(placement.cores):
        settings["ENABLE_HYPER_THREADING"] = True  # Otherwise threads are capped at the physical cores.
    return settings | user_settings(core, options)


def user_settings(core: openvino.Core, options: OpenVINOOptions) -> JsonObject:
    known = [name for name, access in core.get_property("CPU", "SUPPORTED_PROPERTIES").items() if access == "RW"]
    settings = {name.upper(): value for name, value in options.ov_config.items()}
    for name in settings.keys() - set(known):
        raise Unsupported(f"backend.ov_config.{name} is no setting of OpenVINO's CPU. {suggest(name, known)}")
    return {name: value if isinstance(value, bool) else str(value) for name, value in settings.items()}


def read_type(compiled: openvino.CompiledModel, name: str) -> str:
    precision = compiled.get_property(name).get_type_name()
    return DTYPES.get(precision, precision)


def quantizes_activations(compiled: openvino.CompiledModel) -> bool:
    """With compressed weights and VNNI, OpenVINO quantises activations inside kernels that it calls float32."""
    grouped = int(compiled.get_property("DYNAMIC_QUANTIZATION_GROUP_SIZE"))
    in_float32 = read_type(compiled, "INFERENCE_PRECISION_HINT") == "float32"
    return bool(int8_target() == "avx512_vnni" and grouped and in_float32)
