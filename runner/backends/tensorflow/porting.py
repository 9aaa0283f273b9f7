"""keras-hub has OPT and T5, but no converter of their weights. These two have the form of its own converters."""

from typing import Any

from runner.backends.tensorflow.libraries import keras_hub
from runner.codec import JsonObject
from runner.errors import Unsupported


def _dense(loader: Any, layer: Any, key: str) -> None:
    loader.port_weight(layer.kernel, f"{key}.weight", lambda tensor, shape: tensor.T.reshape(shape))
    if layer.bias is not None:
        loader.port_weight(layer.bias, f"{key}.bias", lambda tensor, shape: tensor.reshape(shape))


def _require(config: JsonObject, **expected: object) -> None:
    for key, value in expected.items():
        if config[key] != value:
            raise Unsupported(f"keras-hub's model has {key}={value}, and this one {config[key]}. Use another backend.")


class Opt:
    backbone_cls = keras_hub.models.OPTBackbone

    @staticmethod
    def convert_backbone_config(config: JsonObject) -> JsonObject:
        _require(config, do_layer_norm_before=True, word_embed_proj_dim=config["hidden_size"])
        _require(config, activation_function="relu", tie_word_embeddings=True)
        return {
            "vocabulary_size": config["vocab_size"],
            "num_layers": config["num_hidden_layers"],
            "num_heads": config["num_attention_heads"],
            "hidden_dim": config["hidden_size"],
            "intermediate_dim": config["ffn_dim"],
            "max_sequence_length": config["max_position_embeddings"],
        }

    @staticmethod
    def convert_weights(backbone: Any, loader: Any, config: JsonObject) -> None:
        loader.port_weight(backbone.token_embedding.embeddings, "decoder.embed_tokens.weight")
        positions = backbone.embeddings.position_embedding.position_embeddings
        # OPT counts its positions from 2.
        loader.port_weight(positions, "decoder.embed_positions.weight", lambda tensor, shape: tensor[2:])
        norms = {"decoder.final_layer_norm": backbone.layer_norm}
        for number, layer in enumerate(backbone.transformer_layers):
            key, attention = f"decoder.layers.{number}", layer._self_attention_layer
            for name, dense in {
                "self_attn.q_proj": attention.query_dense,
                "self_attn.k_proj": attention.key_dense,
                "self_attn.v_proj": attention.value_dense,
                "self_attn.out_proj": attention.output_dense,
                "fc1": layer._feedforward_intermediate_dense,
                "fc2": layer._feedforward_output_dense,
            }.items():
                _dense(loader, dense, f"{key}.{name}")
            norms[f"{key}.self_attn_layer_norm"] = layer._self_attention_layer_norm
            norms[f"{key}.final_layer_norm"] = layer._feedforward_layer_norm
        for key, norm in norms.items():
            loader.port_weight(norm.gamma, f"{key}.weight")
            loader.port_weight(norm.beta, f"{key}.bias")


class T5:
    backbone_cls = keras_hub.models.T5Backbone

    @staticmethod
    def convert_backbone_config(config: JsonObject) -> JsonObject:
        _require(config, num_decoder_layers=config["num_layers"])
        _require(config, relative_attention_num_buckets=32, relative_attention_max_distance=128)
        return {
            "vocabulary_size": config["vocab_size"],
            "num_layers": config["num_layers"],
            "num_heads": config["num_heads"],
            "hidden_dim": config["d_model"],
            "intermediate_dim": config["d_ff"],
            "key_value_dim": config["d_kv"],
            "activation": config["dense_act_fn"].removesuffix("_new"),
            "use_gated_activation": config["is_gated_act"],
            # In keras-hub, a tied head is also the one whose input is scaled.
            "tie_embedding_weights": config["scale_decoder_outputs"],
        }

    @staticmethod
    def convert_weights(backbone: Any, loader: Any, config: JsonObject) -> None:
        embedding = backbone.token_embedding
        loader.port_weight(embedding.embeddings, "shared.weight")
        if not backbone.tie_embedding_weights:
            head = "lm_head.weight" if loader.has("lm_head.weight") else "shared.weight"
            loader.port_weight(embedding.reverse_embeddings, head, lambda tensor, shape: tensor.T)
        for stack in ("encoder", "decoder"):
            loader.port_weight(getattr(backbone, f"{stack}_layer_norm").weight, f"{stack}.final_layer_norm.weight")
            layers = getattr(backbone, f"{stack}_transformer_layers")
            bias = f"{stack}.block.0.layer.0.SelfAttention.relative_attention_bias.weight"
            loader.port_weight(layers[0].self_attention.relative_attention_bias, bias)
            for number, layer in enumerate(layers):
                _t5_block(loader, layer, f"{stack}.block.{number}.layer")


def _t5_block(loader: Any, layer: Any, key: str) -> None:
    attentions = [("SelfAttention", layer.self_attention, layer.self_attention_layer_norm)]
    if layer.is_decoder:
        attentions.append(("EncDecAttention", layer.cross_attention, layer.cross_attention_layer_norm))
    for index, (name, attention, norm) in enumerate(attentions):
        loader.port_weight(norm.weight, f"{key}.{index}.layer_norm.weight")
        for part in ("query", "key", "value", "output"):
            _dense(loader, getattr(attention, f"{part}_projector"), f"{key}.{index}.{name}.{part[0]}")
    key = f"{key}.{len(attentions)}"
    loader.port_weight(layer.layer_norm.weight, f"{key}.layer_norm.weight")
    inputs = {"wi_0": "input", "wi_1": "gate"} if layer.use_gated_activation else {"wi": "input"}
    for name, part in {**inputs, "wo": "output"}.items():
        _dense(loader, getattr(layer, f"{part}_projector"), f"{key}.DenseReluDense.{name}")
