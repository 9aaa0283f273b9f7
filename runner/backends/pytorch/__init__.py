"""PyTorch: eager or compiled, in any precision, and quantised by torchao, bitsandbytes or GPTQ."""

import json
import os
from dataclasses import dataclass, replace
from importlib.util import find_spec
from pathlib import Path

from runner.backends.base import TORCH_IMPORTS, Backend, Export, Generator, RefineInputs, Session, Shipped, Trainer
from runner.codec import JsonObject
from runner.errors import Unsupported, UsageError, suggest
from runner.machine.cores import Placement
from runner.models.layout import MODULES_FILE
from runner.models.source import ModelSpec
from runner.pipeline.settings import RuntimeSettings
from runner.schema.groups import QuantizingOptions
from runner.schema.option import option

# Marks a folder in which packed.py has stored a quantised model.
PACKED_FILE = "packed.json"
_COMPILE_SETTINGS = ("backend", "dynamic", "fullgraph", "mode", "options")
_SCHEMES = {"torchao": ("int8", "int8-static", "int4"), "bnb": ("int8", "int4"), "gptq": ("int8", "int4")}


@dataclass
class PyTorchOptions(QuantizingOptions):
    torch_compile: bool = option(False, "Compile the forward pass with torch.compile. Needs a C++ compiler.")
    torch_compile_config: JsonObject = option({}, f"For torch.compile: {', '.join(_COMPILE_SETTINGS)}.")
    amp_autocast: bool = option(False, "Keep the weights' dtype, and compute in amp_dtype where that is safe.")
    amp_dtype: str | None = option(
        None,
        "What autocast computes in; null is bfloat16 on a CPU and float16 on a GPU.",
        choices=("float16", "bfloat16"),
    )
    attn_implementation: str | None = option(
        None,
        "How attention is computed; null leaves it to transformers.",
        choices=("eager", "sdpa", "flex_attention", "flash_attention_2"),
    )
    quantization_scheme: str | None = option(
        None, "The library that quantises; null is torchao. Naming one turns quantisation on.", choices=tuple(_SCHEMES)
    )
    peft_strategy: str | None = option(
        None,
        "Add this kind of adapter, and train only its weights.",
        choices=("lora", "ia3", "prefix_tuning", "prompt_tuning"),
    )
    peft_config: JsonObject = option({}, "The adapter's settings, by PEFT's names, such as r or target_modules.")
    device_map: str | None = option(
        None, "Spread the model evenly over the GPUs, or fill one after the other.", choices=("auto", "sequential")
    )

    @property
    def adapter(self) -> JsonObject | None:
        return {"strategy": self.peft_strategy, "settings": self.peft_config} if self.peft_strategy else None

    @property
    def scheme(self) -> str:
        return self.quantization_scheme or "torchao"

    @property
    def multiplies_in_int8(self) -> bool:
        """Whether torchao quantises the activations too."""
        weights_only = self.quantization_config.get("weight_only")
        return self.scheme == "torchao" and self.quantization.startswith("int8") and not weights_only

    @property
    def calibrates(self) -> bool:
        return super().calibrates or (self.scheme == "gptq" and self.quantization != "none")

    def validate(self) -> None:
        for name in self.torch_compile_config.keys() - set(_COMPILE_SETTINGS):
            raise UsageError(
                f"backend.torch_compile_config.{name}: no such setting. {suggest(name, _COMPILE_SETTINGS)}"
            )

    def implied(self) -> dict[str, str]:
        if self.quantization != "none" or self.quantization_scheme is None:
            return {}
        config = self.quantization_config
        four = config.get("load_in_4bit") or config.get("bits", 4 if self.scheme == "gptq" else 8) == 4
        return {"quantization": "int4" if four else "int8"}

    def idle_options(self) -> dict[str, str]:
        needs = {
            "torch_compile_config": (self.torch_compile, "backend.torch_compile=true"),
            "amp_dtype": (self.amp_autocast, "backend.amp_autocast=true"),
            "peft_config": (self.peft_strategy is not None, "backend.peft_strategy"),
            "quantization_scheme": (self.quantization != "none", "backend.quantization"),
        }
        return super().idle_options() | {name: needed for name, (met, needed) in needs.items() if not met}


def runtime_settings(placement: Placement, dtype: str = "float32") -> RuntimeSettings:
    options = {"device": placement.device, "dtype": dtype, "inter_op_threads": placement.inter_op_threads}
    return RuntimeSettings(placement.threads, options)


class PyTorchBackend(Backend):
    Options = PyTorchOptions
    imports = TORCH_IMPORTS
    generation_imports = (TORCH_IMPORTS,)
    refine_imports = ("runner.backends.pytorch.quantize",)
    packages = ("torchao", "bitsandbytes", "gptqmodel", "peft")
    profiles = True

    @property
    def compiles_in_first_call(self) -> bool:
        return self.options.torch_compile

    def admit(self, *, generates: bool, dynamic: bool) -> None:
        super().admit(generates=generates, dynamic=dynamic)
        if dynamic and self.options.torch_compile_config.get("dynamic") is False:
            raise Unsupported("scenario.dynamic contradicts backend.torch_compile_config.dynamic=false. Drop one.")

    def extra(self) -> str | None:
        if self.options.peft_strategy or self.options.device_map:
            return "peft"
        return None if self.options.quantization == "none" or self.options.scheme == "gptq" else "quantization"

    def check(self, placement: Placement) -> None:
        import torch

        options = self.options
        if placement.gpu is not None and not torch.backends.cuda.is_built():
            raise Unsupported(
                f"Asked for {placement.device}, but this is PyTorch's CPU build. Use hardware=cpu, or install its "
                "default build. In a clone, that is: TORCH_BUILD=default scripts/setup --only"
            )
        if placement.gpu is not None and (last := max([placement.gpu, *placement.gpus])) >= torch.cuda.device_count():
            raise Unsupported(
                f"Asked for cuda:{last}, but PyTorch sees {torch.cuda.device_count()} CUDA devices. Use hardware=cpu."
            )
        if options.device_map and (placement.gpu is None or placement.ranks > 1 or options.quantization != "none"):
            raise Unsupported("device_map spreads one process's unquantised model over GPUs. Use hardware=cuda, alone.")
        if options.peft_strategy and options.quantization != "none":
            raise Unsupported(
                "An adapter goes on a checkpoint that is quantised already. Make one with save_model=true."
            )
        # Without the package, transformers would fetch a kernel from the Hub and run it.
        if options.attn_implementation == "flash_attention_2" and (
            placement.gpu is None or not find_spec("flash_attn")
        ):
            raise Unsupported("flash_attention_2 needs a GPU and the flash-attn package. Use attn_implementation=sdpa.")
        if options.quantization not in ("none", *_SCHEMES[options.scheme]):
            raise Unsupported(f"{options.scheme} has no {options.quantization}. Use quantization_scheme=torchao.")
        if options.quantization != "none" and options.scheme == "gptq" and not find_spec("gptqmodel"):
            raise Unsupported(
                "gptq needs gptqmodel, which pins an older numpy. Run scripts/setup-gptq, and use its .venv-gptq."
            )
        if placement.gpu is not None and find_spec("gptqmodel") and not os.environ.get("GPTQMODEL_CUTLASS_DIR"):
            raise Unsupported("On a GPU, gptqmodel may download CUTLASS. Point GPTQMODEL_CUTLASS_DIR at a copy of it.")

    def refine_options(self) -> JsonObject | None:
        names = ("quantization", "scheme", "quantization_config", "calibration_samples", "dtype")
        return None if self.options.quantization == "none" else {name: getattr(self.options, name) for name in names}

    def refine(self, material: RefineInputs, folder: Path) -> Export:
        from runner.backends.pytorch.quantize import with_bnb, with_gptq, with_torchao

        quantize = {"torchao": with_torchao, "bnb": with_bnb, "gptq": with_gptq}[self.options.scheme]
        return quantize(self.options, material, folder)

    def load(self, model: ModelSpec, export: Path | None, placement: Placement) -> Session:
        from runner.backends.pytorch.session import PyTorchSession

        options = self.options
        if self.run_context.dynamic:
            options = replace(options, torch_compile_config=options.torch_compile_config | {"dynamic": True})
        return PyTorchSession(options, model, export, placement)

    def load_generator(self, model: ModelSpec, export: Path | None, placement: Placement) -> Generator:
        from runner.backends.pytorch.generation import PyTorchGenerator

        return PyTorchGenerator(self.options, model, export, placement)

    def load_trainer(self, model: ModelSpec, placement: Placement, arguments: JsonObject) -> Trainer:
        from runner.backends.pytorch.training import PyTorchTrainer

        return PyTorchTrainer(self.options, model, placement, arguments)

    def shipped(self, placement: Placement, *, generates: bool) -> Shipped | None:
        options, spec = self.options, self.run_context.spec
        plain = PyTorchOptions(options.name, options.runtime, options.dtype)
        if options != plain or (spec and spec.source.kind == "function"):
            return None
        runtime = f"{__name__}.runtime:{'PyTorchGenerating' if generates else 'PyTorch'}"
        return Shipped(runtime, ["torch", "transformers"], runtime_settings(placement, options.dtype).options)

    def loading_code(self, folder: Path) -> str:
        name, config = folder.name, folder / "config.json"
        kind = json.loads(config.read_bytes())["architectures"][0] if config.exists() else ""
        if (folder / MODULES_FILE).exists():
            return f'import sentence_transformers\n\nmodel = sentence_transformers.SentenceTransformer("{name}")'
        if not (folder / PACKED_FILE).exists():
            return f'import transformers\n\nmodel = transformers.{kind}.from_pretrained("{name}")'
        built = f'transformers.{kind}(transformers.AutoConfig.from_pretrained("{name}"))' if kind else "YOUR_MODULE"
        return (
            "import transformers\nfrom runner.backends.pytorch.packed import unpack_into\n\n"
            f'model = unpack_into({built}, "{name}").eval()'
        )


PLUGIN = PyTorchBackend
