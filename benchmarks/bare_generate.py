"""`generate` as anyone would time it, with none of runner's code. Its arguments and its turns are bare_loop.py's."""

import json
import os
import sys
import time

import numpy as np
import torch

runtime, path, inputs, threads = *sys.argv[1:4], int(sys.argv[4])
prompt = {name.removeprefix("0/"): torch.from_numpy(array) for name, array in np.load(inputs).items()}

if runtime == "pytorch":
    from transformers import AutoModelForCausalLM

    torch.set_num_threads(threads)
    model = AutoModelForCausalLM.from_pretrained(path).eval()
else:
    from optimum.intel import OVModelForCausalLM

    torch.set_num_threads(1)
    settings = {"INFERENCE_PRECISION_HINT": "f32", "KV_CACHE_PRECISION": "f32", "INFERENCE_NUM_THREADS": threads}
    model = OVModelForCausalLM.from_pretrained(path, ov_config=settings)
model.generation_config.eos_token_id = None

for line in sys.stdin:
    free = os.sched_getaffinity(0)
    os.sched_setaffinity(0, [int(line)])
    os.sched_setaffinity(0, free)
    start = time.perf_counter()
    with torch.inference_mode():
        model.generate(**prompt, max_new_tokens=16, do_sample=False)
    print(json.dumps([time.perf_counter() - start]), flush=True)
