# What `decide` tries for a language model on a CPU. Each backend's first line is tried, and its others if it could win.
# Fewer than eight bits are tried only where eight keep the answers.
scenario: generation
jobs:
  - {backend: openvino-genai, backend.quantization: int8}
  - {backend: openvino-genai}
  # Only where whole answers are timed, as under --max-p95-ms.
  - {backend: openvino-genai, backend.prompt_lookup: 5}
  - {backend: openvino-genai, backend.dtype: bfloat16}
  - {backend: openvino-genai, backend.quantization: int4}
  - {backend: onnxruntime-genai, backend.quantization: int8}
  - {backend: onnxruntime-genai}
  - {backend: onnxruntime-genai, backend.quantization: int4}
  - {backend: pytorch}
  # Last, since the usual packaged builds lack AVX. Move it up if you have built it on this machine.
  - {backend: llamacpp, backend.quantization: int8}
  - {backend: llamacpp}
  - {backend: llamacpp, backend.dtype: float16}
  - {backend: llamacpp, backend.quantization: int4}
tune:
  # Only OpenVINO GenAI's folder answers several prompts at a time.
  scenario.input_shapes.batch_size: [16, 1, 4, 32]
