# ONNX Runtime, exported by torch.onnx's older, tracing exporter.
defaults: [onnxruntime]
exporter: torchscript
