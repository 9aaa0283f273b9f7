# Which runtime, precision, batch size and thread count should this model be deployed with, on this CPU?
jobs:
  - {backend: pytorch}
  - {backend: pytorch, backend.quantization: int8}
  - {backend: onnxruntime}
  - {backend: onnxruntime, backend.quantization: int8}
  - {backend: openvino}
  - {backend: openvino, backend.quantization: int8}
  # Where the CPU lacks bfloat16, OpenVINO says so at once, and PyTorch would emulate it slowly.
  - {backend: openvino, backend.dtype: bfloat16}
grid:
  scenario.input_shapes.batch_size: [1, 8]
  hardware: [cpu-1core, cpu]
