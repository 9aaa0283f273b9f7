"""A suite's models, which are built from a class or a name and a config, with seeded random weights."""

from typing import Any

import torch
import transformers
from transformers.modeling_outputs import ImageClassifierOutput

from runner.codec import JsonObject
from runner.errors import JobError, suggest
from runner.extras import require_extra

_SIZE = 224


class TorchvisionConfig(transformers.PreTrainedConfig):
    model_type = "torchvision"


class TorchvisionForImageClassification(transformers.PreTrainedModel):
    """In transformers' form, so that its inputs, labels and exports are those of any other classifier."""

    config_class = TorchvisionConfig
    main_input_name = "pixel_values"

    def __init__(self, config: Any) -> None:
        from torchvision.models import get_model

        super().__init__(config)
        # Some of them compute with tensors as they are built, which a skeleton's device cannot.
        with torch.device("cpu"):
            self.network = get_model(config.network, weights=None, **config.arguments)

    def forward(self, pixel_values: torch.Tensor, labels: torch.Tensor | None = None) -> Any:
        logits = self.network(pixel_values)
        logits = getattr(logits, "logits", logits)
        loss = None if labels is None else torch.nn.functional.cross_entropy(logits, labels)
        return ImageClassifierOutput(loss=loss, logits=logits)


def config_of(recipe: JsonObject) -> Any:
    settings = recipe.get("config", {})
    if name := recipe.get("transformers"):
        if not hasattr(getattr(transformers, name, None), "config_class"):
            raise JobError(f"transformers has no model class {name}. Check the suite's file.")
        return getattr(transformers, name).config_class(architectures=[name], **settings)
    require_extra("timm", "This model")
    return _timm(recipe["timm"], settings) if "timm" in recipe else _torchvision(recipe["torchvision"], settings)


def _timm(name: str, settings: JsonObject) -> Any:
    import timm

    # With a prefix such as hf-hub:, timm would download.
    if ":" in name or not timm.is_model(name):
        raise JobError(f"timm has no model {name}. timm.list_models() names them.")
    known = timm.models.get_pretrained_cfg(name)
    facts = known.to_dict() if known else {}
    classes = settings.get("num_classes", facts.get("num_classes") or 1000)
    arguments = {key: value for key, value in settings.items() if key != "num_classes"}
    return transformers.TimmWrapperConfig(
        architecture=name, pretrained_cfg=facts, num_labels=classes, model_args=arguments
    )


def _torchvision(name: str, settings: JsonObject) -> Any:
    from torchvision import models

    if name not in (names := models.list_models(models)):
        raise JobError(f"torchvision has no classifier {name}. {suggest(name, names)}")
    fixed = {"image_size": settings.get("image_size", _SIZE)} if name.startswith(("vit", "maxvit")) else {}
    return TorchvisionConfig(network=name, arguments=settings, num_labels=settings.get("num_classes", 1000), **fixed)


def reinitialize(module: torch.nn.Module) -> None:
    """Makes the answers depend on every layer, so that checking them means something.

    With default initialisation, activations vanish in deep CNNs, and many heads and residual branches start at zero.
    """
    for layer in module.modules():
        if isinstance(layer, torch.nn.Conv2d):
            torch.nn.init.kaiming_normal_(layer.weight, a=0.5)
        elif isinstance(layer, torch.nn.Linear) and not layer.weight.any():
            torch.nn.init.normal_(layer.weight, std=0.02)
        elif isinstance(layer, torch.nn.BatchNorm2d) and layer.affine and float(layer.weight.detach().mean()) < 0.1:
            torch.nn.init.ones_(layer.weight)
