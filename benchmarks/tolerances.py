"""The relative errors of real models in each precision, on which the default tolerances rest."""

from common import MINILM, Targets, run, scratch

from runner.measure.answers import TOLERANCES

MODELS = [
    MINILM,
    "distilbert/distilbert-base-uncased-finetuned-sst-2-english",
    "dslim/bert-base-NER",
    "distilbert/distilgpt2",
    "google-t5/t5-small",
    "microsoft/resnet-50",
    "timm/resnet18.a1_in1k",
]
ONE_CALL = ["baseline=none", "scenario.iterations=1", "scenario.duration=0", "scenario.warmup_runs=0", "tolerance=10"]

targets = Targets()
with scratch():
    # Small images, since a CPU that emulates float16 takes minutes over large ones.
    sizes = ["scenario.input_shapes.height=64", "scenario.input_shapes.width=64"]
    found = run(f"model={','.join(MODELS)}", "backend.dtype=float16,bfloat16", *sizes, *ONE_CALL, "-m")
for dtype in ("float16", "bfloat16"):
    errors = {
        report["config"]["model"]: report["metrics"]["relative_error"]
        for report in found
        if report["config"]["backend"]["dtype"] == dtype
    }
    worst = max(errors, key=errors.get)
    figure = f"{dtype}: {min(errors.values()):.1e} to {errors[worst]:.1e} ({worst}); tolerance {TOLERANCES[dtype]}"
    targets.judge(errors[worst] <= TOLERANCES[dtype] / 2, figure)
targets.exit()
