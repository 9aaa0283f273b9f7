"""Builds the PyTorch model that a spec names, with the same weights in every process."""

import random
from typing import Any

import numpy as np
import torch

from runner.models.function import call_function
from runner.models.model import Model
from runner.models.pretrained import load_transformers
from runner.models.source import ModelSpec


def load_model(spec: ModelSpec, dtype: str = "float32", *, skeleton: bool = False, **loading: Any) -> Model:
    """A `skeleton` may lack its weights, which makes it quick: it serves to read signatures and limits."""
    random.seed(spec.seed)
    np.random.seed(spec.seed)
    torch.manual_seed(spec.seed)
    if spec.source.kind == "function":
        model = call_function(spec)
        model.module.to(getattr(torch, dtype))
    else:
        model = load_transformers(spec, getattr(torch, dtype), skeleton=skeleton, **loading)
    if spec.adapter and (not skeleton or model.inputs is not None):
        from runner.models.adapters import adapt

        adapt(model, **spec.adapter, seed=spec.seed)
    model.caller.eval()
    return model
