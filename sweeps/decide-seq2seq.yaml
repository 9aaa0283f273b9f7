# What `decide` tries on a CPU for an encoder-decoder such as T5, or a vision-language model. The likeliest comes first.
scenario: generation
jobs:
  - {backend: ctranslate2, backend.quantization: int8}
  - {backend: ctranslate2, backend.quantization: int8, backend.split_batches: false}
  - {backend: ctranslate2}
  - {backend: ctranslate2, backend.split_batches: false}
  - {backend: openvino, backend.quantization: int8}
  - {backend: openvino}
  - {backend: pytorch}
tune:
  # It starts small, since a large batch takes long on a backend that then loses.
  scenario.input_shapes.batch_size: [4, 1, 16, 64, 128, 256]
