# What `decide` tries on a CPU for a model that generates and that no engine runs, such as T5 or Whisper.
scenario: generation
scenario.input_shapes.batch_size: 1
jobs:
  - {backend: pytorch}
  - {backend: openvino, backend.quantization: int8}
  - {backend: openvino}
  - {backend: onnxruntime, backend.quantization: int8}
  - {backend: onnxruntime}
grid:
  hardware.threads: [null, 1]
