# ONNX Runtime, exported by the first of torch.onnx's exporters that works. The report says which.
defaults: [onnxruntime]
exporter: fallback
