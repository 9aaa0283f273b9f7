# Which runtime, quantisation, batch size and thread count should this model be deployed with, on this CPU?
grid:
  backend: [pytorch, onnxruntime, openvino]
  backend.quantization: [none, int8]
  scenario.input_shapes.batch_size: [1, 8]
  hardware: [cpu-1core, cpu]
