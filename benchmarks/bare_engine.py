"""A GenAI runtime as its own examples call it, with none of runner's code. It takes turns as bare_loop.py does."""

import json
import os
import sys
import time

import numpy as np

NEW_TOKENS = 48
runtime, path, inputs, threads = *sys.argv[1:4], int(sys.argv[4])
ids = np.load(inputs)["0/input_ids"]

if runtime == "openvino_genai":
    import openvino
    import openvino_genai

    scheduler = openvino_genai.SchedulerConfig()
    scheduler.enable_prefix_caching = False
    settings = {"INFERENCE_PRECISION_HINT": "f32", "KV_CACHE_PRECISION": "f32", "INFERENCE_NUM_THREADS": threads}
    pipeline = openvino_genai.LLMPipeline(path, "CPU", scheduler_config=scheduler, **settings)

    def generate():
        pipeline.generate(openvino.Tensor(ids), max_new_tokens=NEW_TOKENS, ignore_eos=True, do_sample=False)
else:
    import onnxruntime_genai

    config = onnxruntime_genai.Config(path)
    config.overlay(json.dumps({"model": {"decoder": {"session_options": {"intra_op_num_threads": threads}}}}))
    model = onnxruntime_genai.Model(config)
    search = onnxruntime_genai.GeneratorParams(model)
    search.set_search_options(max_length=ids.size + NEW_TOKENS, min_length=ids.size + NEW_TOKENS, do_sample=False)

    def generate():
        generator = onnxruntime_genai.Generator(model, search)
        generator.append_tokens(ids[0].astype(np.int32))
        while not generator.is_done():
            generator.generate_next_token()


for line in sys.stdin:
    free = os.sched_getaffinity(0)
    os.sched_setaffinity(0, [int(line)])
    os.sched_setaffinity(0, free)
    start = time.perf_counter()
    generate()
    print(json.dumps([time.perf_counter() - start]), flush=True)
