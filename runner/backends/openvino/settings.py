"""What OpenVINO's CPU device is asked for, and what a compiled model says that it got."""

import openvino

from runner.backends.openvino import DTYPES, OpenVINOOptions
from runner.errors import Unsupported, suggest
from runner.machine.cores import Placement
from runner.machine.instructions import has_vnni
from runner.pipeline.settings import RuntimeSettings


def device_settings(core: openvino.Core, options: OpenVINOOptions, placement: Placement) -> RuntimeSettings:
    known = [name for name, access in core.get_property("CPU", "SUPPORTED_PROPERTIES").items() if access == "RW"]
    for name in set(map(str.upper, options.ov_config)) - set(known):
        raise Unsupported(f"backend.ov_config.{name} is not a setting of OpenVINO's CPU. {suggest(name, known)}")
    return options.runtime_settings(placement)


def read_type(compiled: openvino.CompiledModel, name: str) -> str:
    precision = compiled.get_property(name).get_type_name()
    return DTYPES.get(precision, precision)


def quantizes_activations(compiled: openvino.CompiledModel) -> bool:
    """With compressed weights and VNNI, OpenVINO quantises activations inside kernels that it calls float32."""
    grouped = int(compiled.get_property("DYNAMIC_QUANTIZATION_GROUP_SIZE"))
    in_float32 = read_type(compiled, "INFERENCE_PRECISION_HINT") == "float32"
    return bool(has_vnni() and grouped and in_float32)
