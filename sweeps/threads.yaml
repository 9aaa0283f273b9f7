# What does each runtime gain from all cores over one?
grid:
  backend: [pytorch, onnxruntime, openvino]
  hardware: [cpu-1core, cpu]
