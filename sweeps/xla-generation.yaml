# What does XLA do for generation in TensorFlow, and how does it compare with PyTorch?
defaults:
  - override /scenario: generation
scenario:
  new_tokens: 64
  min_sequence_length: 2
  input_shapes:
    batch_size: 1
    sequence_length: 33
  # The first call at each length warms it up.
  warmup_runs: 0
jobs:
  - {backend: pytorch}
  - {backend: tensorflow}
  # XLA compiles once for each shape, so it alone pads. Its baseline does not.
  - {backend: tensorflow-xla, backend.pad_to_multiple_of: 64}
grid:
  model:
    - distilbert/distilgpt2
    - openai-community/gpt2
    - google-t5/t5-small
    # - facebook/opt-1.3b      # Its weights are pickled, so add no_weights=true.
    # - EleutherAI/gpt-j-6b    # The same. keras-hub lacks GPT-J, so only PyTorch runs it.
    # - google-t5/t5-base
    # - google-t5/t5-large
    # - google-t5/t5-3b
  scenario.strategy: [greedy, sample, beam]
