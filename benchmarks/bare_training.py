"""A training loop as anyone would time it, with none of runner's code. Its arguments and turns are bare_loop.py's."""

import json
import os
import sys
import time

import numpy as np
import torch
from transformers import AutoModelForSequenceClassification

_, path, inputs, threads = *sys.argv[1:4], int(sys.argv[4])
batch = {name[2:]: torch.from_numpy(array) for name, array in np.load(inputs).items() if name.startswith("0/")}

torch.set_num_threads(threads)
model = AutoModelForSequenceClassification.from_pretrained(path).train()
optimizer = torch.optim.AdamW(model.parameters(), 5e-5, weight_decay=0, fused=True)


def step():
    start = time.perf_counter()
    model(**batch).loss.backward()
    torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
    optimizer.step()
    optimizer.zero_grad()
    return time.perf_counter() - start


for _ in range(5):
    step()
for line in sys.stdin:
    free = os.sched_getaffinity(0)
    os.sched_setaffinity(0, [int(line)])
    os.sched_setaffinity(0, free)
    # As in our rounds, a step that is shorter than a round has an untimed one before it.
    first = step()
    print(json.dumps([first if first >= 0.15 else step()]), flush=True)
