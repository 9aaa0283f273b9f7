# ONNX Runtime GenAI's own model builder and generation loop. For scenario=generation.
runtime: onnxruntime_genai
dtype: float32
quantization: none
