# What `decide` tries for a forward pass on a CPU. Copy it into ./sweeps to change it.
jobs:
  - {backend: pytorch}
  - {backend: onnxruntime, backend.quantization: int8}
  - {backend: onnxruntime}
  - {backend: openvino, backend.quantization: int8}
  - {backend: openvino, backend.quantization: int8-static}
  - {backend: openvino, backend.dtype: bfloat16}
  - {backend: openvino}
grid:
  # null is one for each core.
  hardware.threads: [null, 1]
  scenario.input_shapes.batch_size: [1, 8]
