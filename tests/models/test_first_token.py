import pytest
import torch

from runner.models.first_token import first_token_only
from runner.models.model import Inputs, Model
from tests.support.tiny import build


def texts(rows, length):
    ids = torch.randint(3, 100, (rows, length), generator=torch.Generator().manual_seed(length))
    return Inputs({"input_ids": ids.numpy(), "attention_mask": torch.ones_like(ids).numpy()}, {}, {})


@pytest.mark.parametrize(
    ("family", "head", "layers"),
    [
        ("bert", "ForSequenceClassification", 3),
        ("distilbert", "ForSequenceClassification", 3),
        # These read every token, read the last one, and use one layer again and again.
        ("bert", "ForTokenClassification", 0),
        ("llama", "ForSequenceClassification", 0),
        ("albert", "ForSequenceClassification", 0),
    ],
)
def test_only_layers_whose_other_tokens_are_unused_are_cut_and_the_answers_stay(family, head, layers):
    model, other = Model(build(family, head).eval(), "text-classification", {}), texts(2, 7).tensors()
    expected = model(other)["logits"]
    with first_token_only(model, texts(3, 11)) as count:
        assert count == layers
        torch.testing.assert_close(model(other)["logits"], expected)
    assert not any(module._forward_pre_hooks for module in model.module.modules())


def test_nothing_is_cut_where_the_mask_says_which_token_is_first():
    class FirstUnmasked(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.encoder = build("bert", "").eval()

        def forward(self, input_ids, attention_mask):
            states = self.encoder(input_ids, attention_mask).last_hidden_state
            return states[torch.arange(len(states)), attention_mask.argmax(1)]

    with first_token_only(Model(FirstUnmasked(), "feature-extraction", {}), texts(3, 11)) as count:
        assert count == 0
