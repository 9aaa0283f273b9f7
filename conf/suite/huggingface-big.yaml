# Full-size configs of well-known checkpoints, with random weights. From 11 million to 1.1 billion parameters.
# Where there is no `config`, the class's own defaults are that checkpoint's.
models:
  albert-base:
    transformers: AlbertForMaskedLM
    config: {hidden_size: 768, intermediate_size: 3072, num_attention_heads: 12}
  bert-base: {transformers: BertForSequenceClassification}
  convnext-tiny: {transformers: ConvNextForImageClassification, config: {num_labels: 1000}}
  distilbert-base: {transformers: DistilBertForMaskedLM}
  gpt2: {transformers: GPT2LMHeadModel}
  resnet-50: {transformers: ResNetForImageClassification, config: {num_labels: 1000}}
  t5-small: {transformers: T5ForConditionalGeneration, config: {decoder_start_token_id: 0}}
  vit-base: {transformers: ViTForImageClassification, config: {num_labels: 1000}}
  wav2vec2-base: {transformers: Wav2Vec2ForCTC}
  whisper-tiny: {transformers: WhisperForConditionalGeneration}
  clip-vit-base: {transformers: CLIPModel}
  modernbert-base: {transformers: ModernBertForMaskedLM}
  opt-125m: {transformers: OPTForCausalLM}
  swin-tiny: {transformers: SwinForImageClassification, config: {num_labels: 1000}}
  bart-large: {transformers: BartForConditionalGeneration}
  qwen2-0.5b:
    transformers: Qwen2ForCausalLM
    config: {hidden_size: 896, intermediate_size: 4864, num_hidden_layers: 24, num_attention_heads: 14,
             num_key_value_heads: 2, tie_word_embeddings: true}
  tinyllama-1.1b:
    transformers: LlamaForCausalLM
    config: {hidden_size: 2048, intermediate_size: 5632, num_hidden_layers: 22, num_key_value_heads: 4}
