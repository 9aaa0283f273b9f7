# What `decide` tries for a language model on a CPU. Each backend's first line is tried, and its others if it could win.
scenario: generation
scenario.input_shapes.batch_size: 1
jobs:
  - {backend: onnxruntime-genai, backend.quantization: int8}
  - {backend: onnxruntime-genai, backend.quantization: int4}
  - {backend: onnxruntime-genai}
  - {backend: openvino-genai, backend.quantization: int8}
  - {backend: openvino-genai, backend.quantization: int4}
  - {backend: openvino-genai}
  - {backend: pytorch}
  # Last, since the usual packaged builds lack AVX. Move it up if you have built it on this machine.
  - {backend: llamacpp, backend.quantization: int8}
  - {backend: llamacpp, backend.quantization: int4}
  - {backend: llamacpp, backend.dtype: float16}
tune:
  hardware.threads: [null, 1]
