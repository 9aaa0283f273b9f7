# How do latency and throughput change with the batch size?
grid:
  backend: [pytorch, onnxruntime, openvino]
  scenario.input_shapes.batch_size: [1, 4, 16]
