# TensorFlow as a traced graph. Tracing counts in first_call_s.
defaults: [tensorflow]
mode: graph
