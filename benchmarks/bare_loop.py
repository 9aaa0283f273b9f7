"""A timing loop as anyone would write it, with none of runner's code: `bare_loop.py RUNTIME MODEL INPUTS THREADS`.

For each core number on its standard input, it runs for a while and prints the times of its steady calls.
"""

import json
import os
import sys
import time

import numpy as np

runtime, path, inputs, threads = *sys.argv[1:4], int(sys.argv[4])
arrays = {name.removeprefix("0/"): array for name, array in np.load(inputs).items()}

if runtime == "pytorch":
    import torch
    from transformers import AutoModel

    torch.set_num_threads(threads)
    model = AutoModel.from_pretrained(path).eval()
    tensors = {name: torch.from_numpy(array) for name, array in arrays.items()}

    def call():
        with torch.inference_mode():
            model(**tensors)

elif runtime == "onnxruntime":
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    session = onnxruntime.InferenceSession(f"{path}/model.onnx", options)

    def call():
        session.run(None, arrays)

else:
    import openvino

    settings = {"PERFORMANCE_HINT": "LATENCY", "INFERENCE_PRECISION_HINT": "f32", "INFERENCE_NUM_THREADS": threads}
    request = openvino.Core().compile_model(f"{path}/model.xml", "CPU", settings).create_infer_request()
    request.infer(arrays)

    def call():
        request.infer(share_outputs=True)


def loop(seconds):
    times, end = [], time.perf_counter() + seconds
    while (start := time.perf_counter()) < end:
        call()
        times.append(time.perf_counter() - start)
    return times


for line in sys.stdin:
    # On the core that the other side used, or the two cores' speeds would be compared.
    free = os.sched_getaffinity(0)
    os.sched_setaffinity(0, [int(line)])
    os.sched_setaffinity(0, free)
    loop(0.06)
    print(json.dumps(loop(0.05)), flush=True)
