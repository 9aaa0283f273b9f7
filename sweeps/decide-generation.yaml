# What `decide` tries for a language model on a CPU.
scenario: generation
scenario.input_shapes.batch_size: 1
jobs:
  - {backend: pytorch}
  - {backend: llamacpp, backend.quantization: int8}
  - {backend: llamacpp, backend.quantization: int4}
  - {backend: llamacpp, backend.dtype: float16}
  - {backend: onnxruntime-genai, backend.quantization: int8}
  - {backend: onnxruntime-genai, backend.quantization: int4}
  - {backend: openvino-genai, backend.quantization: int8}
  - {backend: openvino-genai, backend.quantization: int4}
  - {backend: openvino-genai}
grid:
  hardware.threads: [null, 1]
