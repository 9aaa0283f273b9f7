# llama.cpp's llama-server, from the PATH or backend.server. For scenario=generation.
runtime: llamacpp
dtype: float32
quantization: none
