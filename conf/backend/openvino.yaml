# OpenVINO on the CPU, exported through optimum-intel.
runtime: openvino
# Requested explicitly and read back: left alone, OpenVINO picks bfloat16 on recent Xeons.
dtype: float32
quantization: none
