# How many tokens a second does one long generation reach, on each runtime and in each precision?
defaults:
  - override /scenario: generation
model: distilbert/distilgpt2
scenario:
  new_tokens: 1000
  input_shapes:
    batch_size: 1
  # A thousand steps of the first call are warm-up enough.
  warmup_runs: 0
  iterations: 3
grid:
  backend: [pytorch, onnxruntime, openvino]
  backend.dtype: [float32, float16, bfloat16]
