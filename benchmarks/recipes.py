"""One side of specialists.py: a published recipe, or a shipped folder. It runs in an environment without this project.

python recipes.py RECIPE KIND MODEL CALIBRATION.json
For each line that holds records and a batch size, it prints their answers and the seconds that those took.
"""

import dataclasses
import functools
import json
import os
import runpy
import sys
import time
from pathlib import Path

from recipes_generation import NEW_TOKENS, RECIPES

HEADS = {"label": "ForSequenceClassification", "entities": "ForTokenClassification", "image": "ForImageClassification"}
INT8_TARGET = "avx512_vnni" if "avx512_vnni" in Path("/proc/cpuinfo").read_text() else "avx2"


def with_sentence_transformers(recipe, kind, name, calibration):
    import sentence_transformers as st

    library = st.SentenceTransformer if kind == "embedding" else st.CrossEncoder
    backend, _, variant = recipe.partition("-")
    if variant == "weights":
        model = library(name, backend=backend, model_kwargs={"load_in_8bit": True})
    else:
        model = library(name, backend=backend)
    if backend == "onnx":
        model.save_pretrained(recipe)
        if variant == "int8":
            st.export_dynamic_quantized_onnx_model(model, INT8_TARGET, recipe, file_suffix=variant)
        else:
            st.export_optimized_onnx_model(model, "O3", recipe, file_suffix=variant)
        model = library(recipe, backend=backend, model_kwargs={"file_name": f"onnx/model_{variant}.onnx"})
    if variant == "static":
        quantize_statically(model[0].auto_model, [tokenize(model.tokenizer, [record]) for record in calibration])

    def answer(records, size):
        if kind == "embedding":
            vectors = model.encode([record["text"] for record in records], batch_size=size)
            return [{"embedding": vector} for vector in vectors.tolist()]
        scores = model.predict([(record["text"], record["text_pair"]) for record in records], batch_size=size)
        return [{"score": score} for score in scores.tolist()]

    return answer


def with_optimum(recipe, kind, name, calibration):
    import torch
    import transformers

    if kind == "image":
        read = functools.partial(read_images, transformers.AutoImageProcessor.from_pretrained(name))
    else:
        read = functools.partial(tokenize, transformers.AutoTokenizer.from_pretrained(name))
    if recipe == "torch":
        model = getattr(transformers, f"AutoModel{HEADS[kind]}").from_pretrained(name)
    elif recipe.startswith("onnx"):
        model = optimized_onnx(recipe, HEADS[kind], name)
    else:
        import optimum.intel

        library = getattr(optimum.intel, f"OVModel{HEADS[kind]}")
        model = library.from_pretrained(name, export=True, load_in_8bit=recipe.endswith("weights"))
        if recipe.endswith("static"):
            quantize_statically(model, [read([record]) for record in calibration])
    labels = model.config.id2label

    def answer(records, size):
        order, answers = sorted(range(len(records)), key=lambda n: len(records[n].get("text", ""))), {}
        for first in range(0, len(order), size):
            numbers = order[first : first + size]
            inputs = read([records[number] for number in numbers])
            with torch.inference_mode():
                scores, tops = model(**inputs).logits.softmax(-1).max(-1)
            for row, number in enumerate(numbers):
                if kind == "entities":
                    inner = tops[row, 1 : int(inputs["attention_mask"][row].sum()) - 1].tolist()
                    answers[number] = {"tokens": [{"label": labels[top]} for top in inner]}
                else:
                    answers[number] = {"label": labels[int(tops[row])], "score": float(scores[row])}
        return [answers[number] for number in range(len(records))]

    return answer


def optimized_onnx(recipe, head, name):
    import optimum.onnxruntime as ort

    library = getattr(ort, f"ORTModel{head}")
    library.from_pretrained(name, export=True).save_pretrained(exported := f"{recipe}-exported")
    # Its quantiser fails on the graph that its optimiser writes, so each recipe has one of them.
    if recipe.endswith("int8"):
        settings = getattr(ort.AutoQuantizationConfig, INT8_TARGET)(is_static=False)
        ort.ORTQuantizer.from_pretrained(exported).quantize(settings, recipe)
        return library.from_pretrained(recipe, file_name="model_quantized.onnx")
    ort.ORTOptimizer.from_pretrained(exported).optimize(ort.AutoOptimizationConfig.O3(), recipe)
    return library.from_pretrained(recipe, file_name="model_optimized.onnx")


def quantize_statically(model, batches):
    """What optimum-intel's OVQuantizer does, on the user's examples in place of a data set from the Hub."""
    import nncf

    inputs = [{name: batch[name].numpy() for name in model.input_names} for batch in batches]
    model.model = nncf.quantize(model.model, nncf.Dataset(inputs), model_type=nncf.ModelType.TRANSFORMER)
    model.clear_requests()


def tokenize(tokenizer, records):
    columns = ([record[field] for record in records] for field in ("text", "text_pair") if field in records[0])
    return tokenizer(*columns, padding=True, truncation=True, return_tensors="pt")


def read_images(processor, records):
    from PIL import Image

    return processor([Image.open(record["image"]).convert("RGB") for record in records], return_tensors="pt")


def shipped(folder, kind):
    """A batch size stands for the tokens in a batch, in place of those that `decide` chose."""
    most = NEW_TOKENS if kind == "chat" else None
    predictor = runpy.run_path(f"{folder}/predict.py")["Predictor"](max_new_tokens=most)
    chosen = predictor.pipeline.settings

    def answer(records, size):
        running = dataclasses.replace(chosen.runtime, batch_tokens=size or chosen.runtime.batch_tokens)
        predictor.pipeline.settings = dataclasses.replace(chosen, runtime=running)
        return list(predictor(records))

    return answer


def main():
    recipe, kind, name, file = sys.argv[1:]
    # Libraries print too.
    replies = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    if recipe == "folder":
        answer = shipped(name, kind)
    elif make := RECIPES.get(recipe.partition("-")[0]):
        answer = make(recipe, name)
    else:
        make = with_sentence_transformers if kind in ("embedding", "score") else with_optimum
        answer = make(recipe, kind, name, json.loads(Path(file).read_text()))
    for line in sys.stdin:
        asked = json.loads(line)
        start = time.perf_counter()
        answers = answer(*asked)
        seconds = time.perf_counter() - start
        time.sleep(0.1)  # Until its threads have stopped spinning.
        print(json.dumps([seconds, answers]), file=replies, flush=True)


if __name__ == "__main__":
    main()
