# What `decide` tries for Whisper on a CPU. The likeliest comes first.
scenario: generation
jobs:
  - {backend: ctranslate2, backend.quantization: int8, backend.window_s: 12}
  - {backend: ctranslate2, backend.window_s: 15}
  - {backend: ctranslate2, backend.quantization: int8}
  - {backend: ctranslate2}
  - {backend: openvino, backend.quantization: int8}
  - {backend: openvino}
  - {backend: pytorch}
tune:
  scenario.input_shapes.batch_size: [1, 8]
