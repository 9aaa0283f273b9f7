# PyTorch in eager mode: the default baseline.
runtime: pytorch
dtype: float32
quantization: none
torch_compile: false
