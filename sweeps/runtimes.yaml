# Which runtime is fastest for this model?
grid:
  backend: [pytorch, onnxruntime, openvino]
