# What `decide` tries for any model that generates on a GPU.
scenario: generation
scenario.input_shapes.batch_size: 1
jobs:
  - {backend: pytorch}
  - {backend: pytorch, backend.dtype: float16}
  - {backend: pytorch, backend.dtype: bfloat16}
  - {backend: llamacpp, backend.quantization: int8}
  - {backend: llamacpp, backend.quantization: int4}
  - {backend: llamacpp, backend.dtype: float16}
