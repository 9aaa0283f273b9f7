# Does this install work? A few calls of tiny models, with their answers checked.
baseline: none
scenario:
  duration: 0
# Each of these is crossed with the grid.
jobs:
  - model: builtin:bert-tiny
  - model: builtin:gpt2-tiny
  - model: builtin:resnet-tiny
grid:
  backend: [pytorch, onnxruntime, openvino]
exclude:
  # The slowest export of the nine.
  - {model: builtin:gpt2-tiny, backend: onnxruntime}
