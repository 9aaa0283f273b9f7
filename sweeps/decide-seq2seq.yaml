# What `decide` tries on a CPU for an encoder-decoder such as T5, or a vision-language model. The likeliest comes first.
scenario: generation
jobs:
  - {backend: ctranslate2, backend.quantization: int8}
  - {backend: ctranslate2}
  - {backend: openvino, backend.quantization: int8}
  - {backend: openvino}
  - {backend: pytorch}
tune:
  scenario.input_shapes.batch_size: [64, 1, 4, 16, 128]
