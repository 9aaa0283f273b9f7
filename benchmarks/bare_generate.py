"""`generate` as anyone would time it, with none of runner's code. Its arguments and its turns are bare_loop.py's."""

import json
import os
import sys
import time

import numpy as np
import torch
from transformers import AutoModelForCausalLM

path, inputs, threads = *sys.argv[2:4], int(sys.argv[4])
prompt = {name.removeprefix("0/"): torch.from_numpy(array) for name, array in np.load(inputs).items()}

torch.set_num_threads(threads)
model = AutoModelForCausalLM.from_pretrained(path).eval()
model.generation_config.eos_token_id = None

for line in sys.stdin:
    free = os.sched_getaffinity(0)
    os.sched_setaffinity(0, [int(line)])
    os.sched_setaffinity(0, free)
    start = time.perf_counter()
    with torch.inference_mode():
        model.generate(**prompt, max_new_tokens=16, do_sample=False)
    print(json.dumps([time.perf_counter() - start]), flush=True)
