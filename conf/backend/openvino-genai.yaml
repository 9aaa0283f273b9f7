# OpenVINO GenAI's own generation loop. For scenario=generation.
runtime: openvino_genai
dtype: float32
quantization: none
