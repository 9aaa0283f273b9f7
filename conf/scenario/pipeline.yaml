# From your records to their answers, as a shipped folder does it: tokenising, sorted batches, the model and decoding.
kind: pipeline
input_shapes:
  # The records of one call.
  batch_size: 32
batch_tokens: 512
streams: 1
