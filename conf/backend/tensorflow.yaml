# TensorFlow in eager mode, on keras-hub. Needs the tensorflow extra.
runtime: tensorflow
dtype: float32
quantization: none
mode: eager
