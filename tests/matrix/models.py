"""The matrix's models. Each function saves one and its examples in the current folder, and returns their settings."""

import json

from tests.support.running import write
from tests.support.sounds import save_whisper, tone, whisper_noise
from tests.support.tiny import WORDS, embedder, save_chat_model, sentences, tiny, with_tokenizer

_TEXTS = list(dict.fromkeys(sentences(8)))
_PAIRS = [{"query": _TEXTS[number // 4], "passage": text} for number, text in enumerate(_TEXTS)]


def _with(model, name, examples):
    file = write(f"{name}.jsonl", "\n".join(map(json.dumps, examples)))
    return {"model": model.removeprefix("model="), "inputs": str(file)}


def _bert(head, examples, family="bert", **settings):
    return _with(with_tokenizer(tiny(family, head, **settings)), f"{family}{head}", examples)


def _embedder():
    embedder()
    return _with("./embedder", "embedder", _TEXTS)


def _chat():
    chats = [{"messages": [{"role": "user", "content": text}]} for text in _TEXTS[:2]]
    # With wider random weights, int4 would change its answers beyond the tolerance.
    return _with(save_chat_model("./chat", initializer_range=0.05), "chat", chats)


def _translator():
    import transformers

    model = with_tokenizer(tiny("t5", "ForSeq2SeqLM", vocab_size=len(WORDS) + 3))
    folder = model.removeprefix("model=")
    transformers.AutoTokenizer.from_pretrained(folder, eos_token="[END]").save_pretrained(folder)
    return _with(model, "translator", _TEXTS[:2])


def _whisper():
    recordings = [whisper_noise(f"noise{seconds}.wav", seconds)[0] for seconds in (0.4, 0.6)]
    return _with(save_whisper("./whisper", seed=2, language="en"), "whisper", recordings)


def _images():
    import transformers
    from PIL import Image

    model = tiny("vit", "ForImageClassification")
    transformers.ViTImageProcessor(size={"height": 16, "width": 16}).save_pretrained(model.removeprefix("model="))
    for colour in ("red", "blue"):
        Image.new("RGB", (20, 30), colour).save(f"{colour}.png")
    return _with(model, "images", [{"image": "red.png"}, {"image": "blue.png"}])


def _audio():
    import transformers

    layers = {"conv_dim": [16, 16], "conv_kernel": [10, 8], "conv_stride": [8, 8], "num_conv_pos_embedding_groups": 2}
    model = tiny("wav2vec2", "ForAudioClassification", num_conv_pos_embeddings=16, **layers)
    transformers.Wav2Vec2FeatureExtractor().save_pretrained(model.removeprefix("model="))
    return _with(model, "audio", [{"audio": str(tone(f"{hertz}.wav", 0.2, hertz=hertz))} for hertz in (220, 880)])


KINDS = ("BERT", "Llama", "T5", "ViT")
TASKS = {
    "embedder": _embedder,
    "reranker": lambda: _bert("ForSequenceClassification", _PAIRS, num_labels=1),
    "multi-label": lambda: _bert(
        "ForSequenceClassification", _TEXTS, "distilbert", num_labels=5, problem_type="multi_label_classification"
    ),
    "QA": lambda: _bert("ForQuestionAnswering", _PAIRS),
    "NER": lambda: _bert("ForTokenClassification", _TEXTS),
    "images": _images,
    "audio": _audio,
}
_OTHERS = {
    "chat": _chat,
    "classifier": lambda: _bert("ForSequenceClassification", _TEXTS, "roberta", num_hidden_layers=1),
    "translator": _translator,
    "Whisper": _whisper,
}


def make(name):
    return {"model": f"builtin:{name.lower()}-tiny"} if name in KINDS else (TASKS | _OTHERS)[name]()
