# Intel Neural Compressor, which only quantises. Needs the neural-compressor extra and a C++ compiler.
runtime: neural_compressor
dtype: float32
quantization: int8
