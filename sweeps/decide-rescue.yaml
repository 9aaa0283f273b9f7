# What `decide` tries when int8 would win but changes too many answers: the line of that backend and quantisation.
jobs:
  - {backend: onnxruntime, backend.quantization: int8, backend.keep_float: 0.15}
  - {backend: onnxruntime, backend.quantization: int8-static, backend.keep_float: 0.15}
  - {backend: openvino, backend.quantization: int8, backend.keep_float: 0.15}
  - {backend: openvino, backend.quantization: int8-static, backend.keep_float: 0.15}
