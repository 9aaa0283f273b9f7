# ONNX Runtime, exported by torch.onnx through torch.export (dynamo).
runtime: onnxruntime
dtype: float32
quantization: none
# auto follows hardware.device.
provider: auto
