"""The rarer settings of sentence-transformers: a folder honours each, or `decide` refuses it by name."""

import json
from pathlib import Path

import numpy as np
import pytest
import torch

from tests.support.folders import save_wordpieces
from tests.support.running import write
from tests.support.tiny import build, sentences

pytestmark = pytest.mark.slow
TEXTS = [*sentences(3), " ".join(sentences(30))]
RECORDS = [{"text": text} for text in TEXTS]
TEMPLATE = "{% for message in messages %}[CLS] it is : {{ message.content }} . good [SEP]{% endfor %}"


def test_an_embedder_that_wraps_each_text_in_its_chat_template(ship):
    from sentence_transformers import SentenceTransformer
    from sentence_transformers.sentence_transformer import modules

    build("bert", "").save_pretrained("m")
    first = modules.Transformer(save_wordpieces("m", chat_template=TEMPLATE, model_max_length=40))
    SentenceTransformer(modules=[first, modules.Pooling(32, "lasttoken")], device="cpu").save(
        "e", create_model_card=False
    )
    original = SentenceTransformer("e", device="cpu")
    assert "message" in original[0].modality_config

    found = [answer["embedding"] for answer in ship("./e", "onnxruntime-torchscript", records=RECORDS)(RECORDS)]
    assert np.array(found) == pytest.approx(np.array([original.encode(text) for text in TEXTS]), abs=1e-4)


@pytest.mark.parametrize("setting", ["activation_fn", "processing_kwargs"])
def test_a_setting_that_is_not_honoured_is_refused_by_name(decide_one, setting):
    from sentence_transformers import CrossEncoder

    build("bert", "ForSequenceClassification", num_labels=1).save_pretrained("m")
    activation = torch.nn.ReLU() if setting == "activation_fn" else None
    CrossEncoder(save_wordpieces("m"), device="cpu", activation_fn=activation).save("r", create_model_card=False)
    if setting == "processing_kwargs":
        file = Path("r/sentence_bert_config.json")
        write(file, json.dumps(json.loads(file.read_text()) | {setting: {"text": {"add_special_tokens": False}}}))

    result = decide_one("./r", "pytorch", records=[{"text": text, "text_pair": "a film"} for text in TEXTS])
    assert result.code != 0
    assert setting in result.out + result.err
    assert not Path("ship").exists()
