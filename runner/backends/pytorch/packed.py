"""Stores a module whose layers were quantised in place. torch.save would pickle them; this is safetensors and JSON."""

import json
from pathlib import Path

import torch
from safetensors.torch import load_file, save_file
from torchao.prototype.quantization.int4.int4_opaque_tensor import Int4OpaqueTensor
from torchao.prototype.safetensors import safetensors_support, safetensors_utils
from transformers import PreTrainedModel
from transformers.pytorch_utils import Conv1D

from runner.backends.pytorch import PACKED_FILE
from runner.backends.pytorch.cpu_kernels import use_fast_kernels
from runner.codec import JsonObject
from runner.errors import Unsupported

_WEIGHTS_FILE = "packed.safetensors"
# torchao's flattening wants a dot in each name.
_ROOT = "root."

# Its int4 tensor for CPUs flattens like the others, but is not on its list.
safetensors_utils.ALLOWED_CLASSES["Int4OpaqueTensor"] = Int4OpaqueTensor
safetensors_utils.ALLOWED_TENSORS_SUBCLASSES.append("Int4OpaqueTensor")


def linearize(module: torch.nn.Module) -> None:
    """GPT-2's Conv1D is a Linear with its weight transposed, which quantisers would skip."""
    for name, layer in list(module.named_modules()):
        if isinstance(layer, Conv1D):
            linear = torch.nn.Linear(*layer.weight.shape, device="meta")
            linear.weight, linear.bias = torch.nn.Parameter(layer.weight.detach().T.contiguous()), layer.bias
            module.set_submodule(name, linear)


def pack(module: torch.nn.Module, folder: Path, layers: dict[str, JsonObject] | None = None) -> None:
    """`layers` holds the arguments of each layer that Neural Compressor has replaced."""
    first_names: dict[int, str] = {}
    state = module.state_dict(keep_vars=True)
    # Tied weights are stored once.
    names = {name: first_names.setdefault(id(tensor), name) for name, tensor in state.items()}
    tensors, metadata = safetensors_support.flatten_tensor_state_dict(
        {_ROOT + name: state[name].detach() for name in first_names.values()}
    )
    save_file({name: tensor.cpu().contiguous().clone() for name, tensor in tensors.items()}, folder / _WEIGHTS_FILE)
    stored: JsonObject = {"names": names, "metadata": metadata, "layers": layers or {}}
    if not any(tensor.is_cuda for tensor in tensors.values()):
        stored["cpu"] = torch.backends.cpu.get_cpu_capability()
    (folder / PACKED_FILE).write_text(json.dumps(stored))
    if isinstance(module, PreTrainedModel):
        module.config.architectures = [type(module).__name__]
        module.config.save_pretrained(folder)


def unpack_into(module: torch.nn.Module, folder: Path | str) -> torch.nn.Module:
    """`module` is the model as it was before quantisation; its own weights do not matter."""
    stored = json.loads(Path(folder, PACKED_FILE).read_bytes())
    linearize(module)
    for name, arguments in stored["layers"].items():
        from neural_compressor.torch.algorithms.weight_only.modules import INCWeightOnlyLinear

        module.set_submodule(name, INCWeightOnlyLinear(**arguments))
    tensors, _ = safetensors_support.unflatten_tensor_state_dict(
        load_file(Path(folder, _WEIGHTS_FILE)), stored["metadata"]
    )
    module.requires_grad_(False)
    module.load_state_dict({name: tensors[_ROOT + first] for name, first in stored["names"].items()}, assign=True)
    if "cpu" in stored:
        _check_int4_layout(module, stored["cpu"])
        use_fast_kernels(module)
    return module


def _check_int4_layout(module: torch.nn.Module, made_for: str) -> None:
    """PyTorch packs int4 weights in an order that depends on the width of the CPU's vectors."""
    here = torch.backends.cpu.get_cpu_capability()
    if made_for != here and any(isinstance(weight, Int4OpaqueTensor) for weight in module.parameters()):
        raise Unsupported(
            f"These int4 weights are laid out for {made_for}, and PyTorch uses {here} on this CPU, so the answers "
            "would be wrong. Quantise the original model on this machine."
        )
