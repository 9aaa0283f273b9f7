"""What PyTorch's tracers need of a model and its inputs."""

import contextlib
from collections.abc import Iterable, Iterator, Mapping
from typing import Any
from unittest import mock

import torch
from transformers import masking_utils


def free_sizes(names: Iterable[str], dynamic_axes: Mapping[str, Iterable[int]]) -> Any:
    """torch.export's `dynamic_shapes`, for a module that takes its tensors by position."""
    # AUTO lets the exporter fix a size that the model needs fixed; the caller sees that in the result.
    sizes = tuple(dict.fromkeys(dynamic_axes[name], torch.export.Dim.AUTO) for name in names)
    return (sizes,) if any(sizes) else None


@contextlib.contextmanager
def traceable_masks() -> Iterator[None]:
    """Works around transformers 5.5, which mistakes a traced length (a 0-d tensor) for a tensor of positions."""
    original = masking_utils.sdpa_mask

    def sdpa_mask(*args: Any, **kwargs: Any) -> Any:
        length = kwargs.get("q_length")
        if isinstance(length, torch.Tensor) and length.dim() == 0:
            kwargs["q_length"] = torch.arange(length) + kwargs.get("q_offset", 0)
        return original(*args, **kwargs)

    registered = masking_utils.ALL_MASK_ATTENTION_FUNCTIONS._global_mapping
    with mock.patch.object(masking_utils, "sdpa_mask", sdpa_mask), mock.patch.dict(registered, sdpa=sdpa_mask):
        yield
