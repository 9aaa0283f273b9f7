"""Quantised layers for the CPU, where the kernel that torchao calls is a plain loop, 25 to 70 times slower than float.

That is so for `_int_mm` on a CPU without AVX-512 VNNI, and for the int4 product in any type but bfloat16.
Each layer keeps torchao's `weight`, which some models read, and which is what gets saved.
"""

import itertools
import weakref

import torch
from torchao.prototype.quantization.int4.int4_opaque_tensor import Int4OpaqueTensor
from torchao.quantization import Int8Tensor, MappingType

from runner.backends.pytorch.facts import is_int_mm_slow
from runner.machine.instructions import int8_target, overflows

# torch.compile cannot trace oneDNN's packed tensors, so a graph holds only their keys.
_PACKED: weakref.WeakValueDictionary[int, torch.Tensor] = weakref.WeakValueDictionary()
_KEYS = itertools.count()
# oneDNN takes unsigned activations.
_SHIFT = 128


def use_fast_kernels(module: torch.nn.Module) -> None:
    for name, layer in list(module.named_modules()):
        if type(layer) is not torch.nn.Linear:
            continue
        weight = layer.weight
        if isinstance(weight, Int8Tensor) and _suits_onednn(weight):
            module.set_submodule(name, Int8Linear(layer))
        elif isinstance(weight, Int4OpaqueTensor) and weight.dtype != torch.bfloat16:
            module.set_submodule(name, Int4Linear(layer))


def _suits_onednn(weight: Int8Tensor) -> bool:
    if weight.act_quant_kwargs is None or not is_int_mm_slow():
        return False
    # 8-bit weights that were made on another CPU would overflow here. The plain loop is slow, but right.
    return not overflows(int8_target()) or bool(weight.qdata.min() >= -64 and weight.qdata.max() <= 64)


class _Replacement(torch.nn.Linear):
    def __init__(self, layer: torch.nn.Linear) -> None:
        super().__init__(layer.in_features, layer.out_features, device="meta")
        self.weight, self.bias = layer.weight, layer.bias

    def with_bias(self, product: torch.Tensor, given: torch.Tensor) -> torch.Tensor:
        """In the type and shape that suit the `given` input."""
        if self.bias is not None:
            product += self.bias
        return product.to(given.dtype).reshape(*given.shape[:-1], self.out_features)


class Int4Linear(_Replacement):
    def __init__(self, layer: torch.nn.Linear) -> None:
        super().__init__(layer)
        self._values, self._group_size = self.weight.qdata, self.weight.block_size[1]
        self._scales = self.weight.scale_and_zero.bfloat16()

    def forward(self, given: torch.Tensor) -> torch.Tensor:
        rows = given.reshape(-1, self.in_features).bfloat16().contiguous()
        product = torch.ops.aten._weight_int4pack_mm_for_cpu(rows, self._values, self._group_size, self._scales)
        return self.with_bias(product.float(), given)


class Int8Linear(_Replacement):
    def __init__(self, layer: torch.nn.Linear) -> None:
        super().__init__(layer)
        weight = self.weight
        self._key = torch.tensor(next(_KEYS))
        self._packed = _PACKED[int(self._key)] = torch.ops.onednn.qlinear_prepack(weight.qdata, None)
        self._scales = weight.scale.float().flatten().expand(self.out_features).contiguous()
        self._row_sums = weight.qdata.sum(dim=1, dtype=torch.int32) * self._scales
        self._unshift = -_SHIFT * self._row_sums

    def forward(self, given: torch.Tensor) -> torch.Tensor:
        weight, settings = self.weight, self.weight.act_quant_kwargs
        rounded = Int8Tensor.from_hp(
            given,
            settings.granularity,
            settings.mapping_type,
            weight.act_quant_scale,
            weight.act_quant_zero_point,
            reduce_range=settings.reduce_range,
        )
        rows = (rounded.qdata.reshape(-1, self.in_features).short() + _SHIFT).byte()
        product = _onednn_product(rows, self._key, self._scales, self._unshift)
        if settings.mapping_type == MappingType.ASYMMETRIC:
            product -= rounded.zero_point.reshape(-1, 1) * self._row_sums
        product *= rounded.scale.reshape(-1, 1)
        return self.with_bias(product, given)


@torch.library.custom_op("runner::onednn_product", mutates_args=())  # type: ignore[untyped-decorator]
def _onednn_product(rows: torch.Tensor, key: torch.Tensor, scales: torch.Tensor, bias: torch.Tensor) -> torch.Tensor:
    zero_points = torch.zeros_like(scales, dtype=torch.int64)
    return torch.ops.onednn.qlinear_pointwise(
        rows, 1.0, 0, _PACKED[int(key)], scales, zero_points, bias, 1.0, 0, torch.float32, "none", [], ""
    )


@_onednn_product.register_fake  # type: ignore[untyped-decorator]
def _its_shape(rows: torch.Tensor, key: torch.Tensor, scales: torch.Tensor, bias: torch.Tensor) -> torch.Tensor:
    return scales.new_empty(rows.shape[0], scales.shape[0])
