# ONNX Runtime, exported with torch.onnx.
runtime: onnxruntime
dtype: float32
quantization: none
# auto follows hardware.device.
provider: auto
