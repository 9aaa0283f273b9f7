# TensorFlow compiled by XLA, once for each shape. Compiling counts in first_call_s.
defaults: [tensorflow]
mode: xla
