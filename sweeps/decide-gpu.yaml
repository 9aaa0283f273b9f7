# What `decide` tries for a forward pass on a GPU.
jobs:
  - {backend: pytorch}
  - {backend: pytorch, backend.dtype: float16}
  - {backend: pytorch, backend.dtype: bfloat16}
  - {backend: onnxruntime, backend.dtype: float16}
  - {backend: onnxruntime}
tune:
  scenario.input_shapes.batch_size: [1, 4, 16, 64, 256]
  scenario.batch_tokens: [8192, 2048, 32768]
