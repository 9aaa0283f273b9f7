"""From a model's arrays to its outputs. One of these classes is copied into each predict.py, as in readers.py.

One that generates is given one prompt, and answers with its new tokens. It chooses them greedily, as when it was timed.
"""

import json
import os
from pathlib import Path
from typing import Any

import numpy as np


class OnnxRuntime:
    def __init__(self, folder: Path, settings: dict[str, Any], threads: int) -> None:
        import onnxruntime

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads, options.inter_op_num_threads = threads, settings["inter_op_threads"]
        if options.inter_op_num_threads > 1:
            options.execution_mode = onnxruntime.ExecutionMode.ORT_PARALLEL
        options.graph_optimization_level = getattr(onnxruntime.GraphOptimizationLevel, settings["optimization_level"])
        for name, value in settings["session_options"].items():
            if "." in name:
                options.add_session_config_entry(name, str(int(value) if isinstance(value, bool) else value))
            else:
                setattr(options, name, value)
        providers, disabled = list(map(tuple, settings["providers"])), set(settings["disabled_optimizers"])
        if providers[0][0] != "CPUExecutionProvider":
            os.environ.setdefault("NVIDIA_TF32_OVERRIDE", "0")
            onnxruntime.preload_dlls()
        self.session = onnxruntime.InferenceSession(
            folder / "model.onnx", options, providers, disabled_optimizers=disabled
        )
        spelt = {"float": "float32", "double": "float64"}
        kinds = {port.name: port.type.removeprefix("tensor(")[:-1] for port in self.session.get_inputs()}
        self.types, self.names = {name: spelt.get(own, own) for name, own in kinds.items()}, settings["outputs"]

    def __call__(self, inputs: dict[str, np.ndarray]) -> dict[str, Any]:
        feeds = {name: inputs[name].astype(kind, copy=False) for name, kind in self.types.items()}
        return dict(zip(self.names, self.session.run(None, feeds), strict=True))


class OpenVINO:
    def __init__(self, folder: Path, settings: dict[str, Any], threads: int) -> None:
        import openvino

        properties = settings["properties"] | {"INFERENCE_NUM_THREADS": threads}
        compiled = openvino.Core().compile_model(folder / "model.xml", "CPU", properties)
        self.request, self.names = compiled.create_infer_request(), settings["outputs"]
        self.types = [
            (next(name for name in settings["inputs"] if name in port.get_names()), port.get_element_type().to_dtype())
            for port in compiled.inputs
        ]

    def __call__(self, inputs: dict[str, np.ndarray]) -> dict[str, Any]:
        feeds = [inputs[name].astype(kind, copy=False) for name, kind in self.types]
        return dict(zip(self.names, self.request.infer(feeds, share_inputs=True).to_tuple(), strict=True))


class Transformers:
    def __init__(self, folder: Path, settings: dict[str, Any], threads: int) -> None:
        import torch

        torch.set_num_threads(threads)
        self.settings, self.dtype = settings, getattr(torch, settings.get("dtype", "float32"))
        self.model = self.load(folder, threads)

    def load(self, folder: Path, threads: int) -> Any:
        import transformers

        transformers.logging.disable_progress_bar()
        kind, trusted = self.settings["architecture"], self.settings["trust_remote_code"]
        if kind == "SentenceModel":
            from sentence_transformers import SentenceTransformer

            model = SentenceTransformer(str(folder), device="cpu", trust_remote_code=trusted).to(self.dtype)
        else:
            model = getattr(transformers, kind).from_pretrained(folder, dtype=self.dtype)
        return model.to(self.settings["device"]).eval()

    def tensors(self, inputs: dict[str, np.ndarray]) -> dict[str, Any]:
        import torch

        tensors = {name: torch.tensor(array, device=self.settings.get("device")) for name, array in inputs.items()}
        return {name: own.to(self.dtype) if own.is_floating_point() else own for name, own in tensors.items()}

    def __call__(self, inputs: dict[str, np.ndarray]) -> dict[str, Any]:
        import torch

        with torch.inference_mode():
            if self.settings["architecture"] == "SentenceModel":
                skipped = {"prompt_length": int(inputs["pooling_mask"][0].argmax())} if "pooling_mask" in inputs else {}
                vectors = self.model(self.tensors(inputs) | skipped | {"modality": "text"})["sentence_embedding"]
                outputs = {"sentence_embedding": vectors[:, : self.model.truncate_dim]}
            else:
                outputs = self.model(**self.tensors(inputs), **self.settings["forward_kwargs"])
        return {name: outputs[name].float().cpu().numpy() for name in self.settings["outputs"] if name in outputs}


class TransformersGenerate(Transformers):
    def __call__(self, inputs: dict[str, np.ndarray]) -> dict[str, Any]:
        greedy = {"do_sample": False, "num_beams": 1, "repetition_penalty": 1.0, "no_repeat_ngram_size": 0}
        tokens = self.model.generate(**self.tensors(inputs), **greedy, max_new_tokens=self.settings["max_new_tokens"])
        start = 0 if self.model.config.is_encoder_decoder else inputs["input_ids"].shape[1]
        return {"tokens": tokens[:, start:].tolist()}


class OptimumIntel(TransformersGenerate):
    def load(self, folder: Path, threads: int) -> Any:
        from optimum import intel

        kind = intel.OVModelForCausalLM
        if (folder / "openvino_encoder_model.xml").exists():
            hears = "input_features" in self.settings["inputs"]
            kind = intel.OVModelForSpeechSeq2Seq if hears else intel.OVModelForSeq2SeqLM
        properties = self.settings["properties"] | {"INFERENCE_NUM_THREADS": threads, "CACHE_DIR": ""}
        return kind.from_pretrained(folder, ov_config=properties)


class OpenVINOGenAI:
    def __init__(self, folder: Path, settings: dict[str, Any], threads: int) -> None:
        import openvino_genai as genai

        scheduler = genai.SchedulerConfig()
        scheduler.max_num_batched_tokens, scheduler.enable_prefix_caching = 2**31, settings["prompt_cache"]
        properties = settings["properties"] | {"INFERENCE_NUM_THREADS": threads}
        self.pipeline = genai.LLMPipeline(folder, "CPU", scheduler_config=scheduler, **properties)
        self.config = genai.GenerationConfig(
            max_new_tokens=settings["max_new_tokens"], stop_token_ids=set(settings["ends"]), apply_chat_template=False
        )

    def __call__(self, inputs: dict[str, np.ndarray]) -> dict[str, Any]:
        import openvino

        return {"tokens": self.pipeline.generate(openvino.Tensor(inputs["input_ids"]), self.config).tokens}


class OnnxRuntimeGenAI:
    def __init__(self, folder: Path, settings: dict[str, Any], threads: int) -> None:
        import onnxruntime_genai as genai

        config = genai.Config(str(folder))
        # It hides each token that has the padding's id, and many models pad with the token that ends a chat's turn.
        model = {"pad_token_id": -1, "decoder": {"session_options": {"intra_op_num_threads": threads}}}
        config.overlay(json.dumps({"model": model}))
        self.model, self.new_tokens = genai.Model(config), settings["max_new_tokens"]

    def __call__(self, inputs: dict[str, np.ndarray]) -> dict[str, Any]:
        import onnxruntime_genai as genai

        prompt, options = inputs["input_ids"].astype(np.int32), genai.GeneratorParams(self.model)
        length = prompt.shape[1]
        options.set_search_options(max_length=length + self.new_tokens, do_sample=False, repetition_penalty=1.0)
        generator = genai.Generator(self.model, options)
        generator.append_tokens(prompt)
        while not generator.is_done():
            generator.generate_next_token()
        return {"tokens": [generator.get_sequence(0)[length:]]}


class LlamaCpp:
    """Starts llama-server from the PATH, on a socket that only you can reach."""

    def __init__(self, folder: Path, settings: dict[str, Any], threads: int) -> None:
        import atexit
        import subprocess
        import tempfile
        import time

        import httpx

        self.private, self.new_tokens = tempfile.TemporaryDirectory(), settings["max_new_tokens"]
        self.sampling = {"samplers": ["top_k"], "top_k": 1, "cache_prompt": settings["prompt_cache"]}
        socket, log = Path(self.private.name, "llama.sock"), Path(self.private.name, "log")
        context = min(settings["max_length"] or 4096, 4096) + self.new_tokens
        command = [os.environ.get("LLAMA_SERVER", "llama-server"), "--model", folder / "model.gguf", "--host", socket]
        command += ["--threads", threads, "--threads-batch", threads, "--parallel", 1, "--ctx-size", context]
        with log.open("w") as file:
            server = subprocess.Popen([*map(str, command), *settings["arguments"]], stdout=file, stderr=file)
        atexit.register(server.kill)
        self.client = httpx.Client(
            transport=httpx.HTTPTransport(uds=str(socket)), base_url="http://llama", timeout=None
        )
        while True:
            time.sleep(0.05)
            try:
                if self.client.get("health").is_success:
                    return
            except httpx.TransportError:
                if server.poll() is not None:
                    raise OSError(f"llama-server has ended: {log.read_text(errors='replace')[-500:]}") from None

    def __call__(self, inputs: dict[str, np.ndarray]) -> dict[str, Any]:
        body = {"prompt": inputs["input_ids"][0].tolist(), "n_predict": self.new_tokens, "return_tokens": True}
        reply = self.client.post("completion", json=body | self.sampling)
        if not reply.is_success:
            raise ValueError(f"llama-server refuses it: {reply.text}")
        return {"tokens": [reply.json()["tokens"]]}
