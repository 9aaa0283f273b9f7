"""The relative errors of real models, on which the default tolerances rest: `tolerances.py [half] [quantized]`."""

import sys

from common import MINILM, Targets, run, scratch

from runner.models.checks.answers import TOLERANCES

SST2, GPT2, RESNET = (
    "distilbert/distilbert-base-uncased-finetuned-sst-2-english",
    "distilbert/distilgpt2",
    "timm/resnet18.a1_in1k",
)
MODELS = [MINILM, SST2, "dslim/bert-base-NER", GPT2, "google-t5/t5-small", "microsoft/resnet-50", RESNET]
ONE_CALL = [
    "baseline=none",
    "scenario.iterations=1",
    "scenario.duration=0",
    "scenario.warmup_runs=0",
    "tolerance=10",
    "-m",
]
# Small, since a CPU that emulates float16 takes minutes over large ones.
IMAGES = ["scenario.input_shapes.height=64", "scenario.input_shapes.width=64"]

parts, found = sys.argv[1:] or ["half", "quantized"], []
with scratch():
    if "half" in parts:
        found += run(f"model={','.join(MODELS)}", "backend.dtype=float16,bfloat16", *IMAGES, *ONE_CALL, output="half")
    if "quantized" in parts:
        grid = ["backend=pytorch,onnxruntime,openvino", "backend.quantization=int8,int8-static,int4"]
        run(f"model={MINILM},{SST2},{GPT2},{RESNET}", *grid, *IMAGES, *ONE_CALL)
        found += run(f"model={MINILM},{SST2}", "backend=onnxruntime", "backend.auto_optimization=O3", *ONE_CALL)

errors = {}
for report in found:
    if report["status"] == "ok":
        ran, config = report["ran"], report["config"]
        kind = ran.get("approximated") or ran.get("quantization") or ran["dtype"]
        errors.setdefault(kind, {})[f"{config['model']} on {config['backend']['name']}"] = report["metrics"][
            "relative_error"
        ]
targets = Targets()
for kind, measured in errors.items():
    for name in sorted(measured, key=measured.get):
        print(f"        {measured[name]:.1e}  {name}")
    targets.judge(max(measured.values()) <= TOLERANCES[kind] / 1.5, f"{kind}: tolerance {TOLERANCES[kind]}")
targets.exit()
