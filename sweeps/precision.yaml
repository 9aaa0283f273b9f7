# What does each precision gain in speed, memory and size, and lose in answers? Add inputs=FILE to judge on your data.
jobs:
  - {backend.dtype: float32}
  - {backend.dtype: bfloat16}
  - {backend.dtype: float16}
  - {backend.quantization: int8}
  - {backend.quantization: int8-static}
  - {backend.quantization: int4}
grid:
  backend: [pytorch, onnxruntime, openvino]
