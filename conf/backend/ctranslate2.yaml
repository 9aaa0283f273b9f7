# CTranslate2, for Whisper, T5 and other encoder-decoders. For scenario=generation.
runtime: ctranslate2
dtype: float32
quantization: none
