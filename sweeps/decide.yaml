# What `decide` tries for a forward pass on a CPU. Copy it into ./sweeps to change it.
# Each backend's first line is tried, and a further one only if the one before came near the leader. So the likeliest
# comes first.
jobs:
  # What is not int8 runs in bfloat16, or in float32 on a CPU that lacks that.
  - {backend: openvino, backend.quantization: int8-static, backend.dtype: bfloat16}
  - {backend: openvino, backend.dtype: bfloat16}
  - {backend: openvino, backend.quantization: int8}
  - {backend: openvino}
  - {backend: onnxruntime, backend.quantization: int8}
  - {backend: onnxruntime}
  - {backend: pytorch}
# These are tuned one at a time, from the leader. Each starts at its first value, but the batch size of a pipeline at one
# that suits the model.
tune:
  scenario.input_shapes.batch_size: [1, 2, 4, 8, 16, 32, 64, 128, 256]
  # null is one for each core.
  scenario.streams: [null, 4, 1]
  scenario.batch_tokens: [512, 128, 256, 1024, 2048, 4096]
  hardware.threads: [null, 1]
