# torch.export in strict mode, with the graph run by PyTorch.
runtime: pytorch_export
dtype: float32
quantization: none
strict: true
