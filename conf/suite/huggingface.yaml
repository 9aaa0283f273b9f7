# Widely used transformers architectures for text, vision and audio: reduced, with random weights.
# Anchors for the entries below.
shared:
  - &layers {hidden_size: 64, intermediate_size: 128, num_hidden_layers: 2, num_attention_heads: 4}
  - &encoder {<<: *layers, vocab_size: 1000}
  - &tokens {vocab_size: 1000, pad_token_id: 0, bos_token_id: 1, eos_token_id: 2}
  - &decoder {<<: [*layers, *tokens], num_key_value_heads: 2}
  - &halves {d_model: 64, encoder_layers: 2, decoder_layers: 2, encoder_attention_heads: 4, decoder_attention_heads: 4,
             encoder_ffn_dim: 128, decoder_ffn_dim: 128}
  - &patches {<<: *layers, image_size: 64, patch_size: 16}
  - &stages {embedding_size: 16, hidden_sizes: [16, 32, 64, 128], depths: [1, 1, 1, 1]}
  - &waves {<<: *layers, conv_dim: [32, 32, 32, 32, 32, 32, 32], num_conv_pos_embeddings: 16,
            num_conv_pos_embedding_groups: 2}
models:
  albert: {transformers: AlbertForMaskedLM, config: {<<: *encoder, embedding_size: 32}}
  ast: {transformers: ASTForAudioClassification, config: {<<: *layers, max_length: 96, num_mel_bins: 48}}
  bart: {transformers: BartForConditionalGeneration, config: {<<: *halves, vocab_size: 1000}}
  bert: {transformers: BertForSequenceClassification, config: *encoder}
  bloom: {transformers: BloomForCausalLM, config: {<<: *tokens, hidden_size: 64, n_layer: 2, n_head: 4}}
  clip:
    transformers: CLIPModel
    config: {projection_dim: 32, text_config: {<<: [*layers, *tokens]}, vision_config: *patches}
  convnext:
    transformers: ConvNextForImageClassification
    config: {hidden_sizes: [16, 32, 64, 128], depths: [1, 1, 1, 1], image_size: 64, layer_scale_init_value: 0.5}
  deberta-v2:
    transformers: DebertaV2ForSequenceClassification
    config: {<<: *encoder, pooler_hidden_size: 64, relative_attention: true, position_buckets: 32,
             pos_att_type: [p2c, c2p]}
  detr:
    transformers: DetrForObjectDetection
    config: {<<: *halves, num_queries: 10, backbone_config: {<<: *stages, model_type: resnet, out_features: [stage4]}}
  dinov2: {transformers: Dinov2Model, config: {hidden_size: 64, num_hidden_layers: 2, num_attention_heads: 4, image_size: 56}}
  distilbert:
    transformers: DistilBertForQuestionAnswering
    config: {dim: 64, hidden_dim: 128, n_layers: 2, n_heads: 4, vocab_size: 1000}
  electra: {transformers: ElectraForTokenClassification, config: {<<: *encoder, embedding_size: 32}}
  falcon: {transformers: FalconForCausalLM, config: {<<: *tokens, hidden_size: 64, num_hidden_layers: 2, num_attention_heads: 4}}
  gemma2: {transformers: Gemma2ForCausalLM, config: {<<: *decoder, head_dim: 16, query_pre_attn_scalar: 16}}
  gpt-neox: {transformers: GPTNeoXForCausalLM, config: {<<: [*layers, *tokens]}}
  gpt2: {transformers: GPT2LMHeadModel, config: {<<: *tokens, n_embd: 64, n_layer: 2, n_head: 4}}
  hubert: {transformers: HubertForSequenceClassification, config: *waves}
  llama: {transformers: LlamaForCausalLM, config: *decoder}
  mamba: {transformers: MambaForCausalLM, config: {<<: *tokens, hidden_size: 64, num_hidden_layers: 2, state_size: 8}}
  marian: {transformers: MarianMTModel, config: {<<: [*halves, *tokens], decoder_start_token_id: 0, forced_eos_token_id: 2}}
  mistral: {transformers: MistralForCausalLM, config: *decoder}
  mixtral: {transformers: MixtralForCausalLM, config: {<<: *decoder, num_local_experts: 4}}
  mobilenet-v2: {transformers: MobileNetV2ForImageClassification, config: {depth_multiplier: 0.35, image_size: 64}}
  modernbert:
    transformers: ModernBertForMaskedLM
    config: {<<: [*layers, *tokens], cls_token_id: 1, sep_token_id: 2}
  mpnet: {transformers: MPNetModel, config: *encoder}
  opt:
    transformers: OPTForCausalLM
    config: {<<: *tokens, hidden_size: 64, word_embed_proj_dim: 64, ffn_dim: 128, num_hidden_layers: 2, num_attention_heads: 4}
  phi3: {transformers: Phi3ForCausalLM, config: *decoder}
  qwen2: {transformers: Qwen2ForCausalLM, config: *decoder}
  qwen3: {transformers: Qwen3ForCausalLM, config: {<<: *decoder, head_dim: 16}}
  resnet: {transformers: ResNetForImageClassification, config: *stages}
  roberta: {transformers: RobertaForMaskedLM, config: *encoder}
  segformer:
    transformers: SegformerForSemanticSegmentation
    config: {hidden_sizes: [8, 16, 32, 64], depths: [1, 1, 1, 1], num_attention_heads: [1, 2, 2, 4], decoder_hidden_size: 32}
  swin:
    transformers: SwinForImageClassification
    config: {image_size: 64, embed_dim: 16, depths: [2, 2], num_heads: [2, 4], window_size: 4}
  t5:
    transformers: T5ForConditionalGeneration
    config: {d_model: 64, d_kv: 16, d_ff: 128, num_layers: 2, num_heads: 4, vocab_size: 1000, decoder_start_token_id: 0}
  vit: {transformers: ViTForImageClassification, config: *patches}
  wav2vec2: {transformers: Wav2Vec2ForCTC, config: *waves}
  whisper:
    transformers: WhisperForConditionalGeneration
    config: {<<: [*halves, *tokens], max_source_positions: 50, decoder_start_token_id: 1, begin_suppress_tokens: null}
