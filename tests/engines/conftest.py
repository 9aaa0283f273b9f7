import json
import shutil

import pytest

from tests.support.running import write
from tests.support.tiny import WORDS, build

TEMPLATE = (
    "{% for m in messages %}<|{{ m['role'] }}|>{{ m['content'] }}<|end|>{% endfor %}"
    "{% if add_generation_prompt %}<|assistant|>{% endif %}"
)


def save_chat_model(folder, family="llama", **settings):
    """A tiny model with a byte-level tokenizer of ASCII words, and a chat template."""
    import tokenizers
    import transformers

    fast = tokenizers.Tokenizer(tokenizers.models.BPE())
    fast.pre_tokenizer = tokenizers.pre_tokenizers.ByteLevel(add_prefix_space=False)
    fast.decoder = tokenizers.decoders.ByteLevel()
    special = ["<|user|>", "<|assistant|>", "<|end|>"]
    fast.train_from_iterator([" ".join(WORDS * 2)], tokenizers.trainers.BpeTrainer(special_tokens=special))
    ends = dict.fromkeys(("eos_token", "pad_token"), "<|end|>")
    tokenizer = transformers.PreTrainedTokenizerFast(tokenizer_object=fast, chat_template=TEMPLATE, **ends)
    model = build(family, **{"vocab_size": len(tokenizer), "hidden_size": 64, "head_dim": 16} | settings)
    # A random model would otherwise answer with special tokens, which servers hide.
    model.lm_head.weight.data[: len(special)] = 0
    model.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return folder


@pytest.fixture(scope="session")
def chat_model(tmp_path_factory):
    return save_chat_model(tmp_path_factory.mktemp("chat model"))


@pytest.fixture
def chats():
    """Of different lengths, so that a batch has padding. Each holds the end-of-text token."""
    texts = ["the film was good", "a very dull plot but it really is not bad", "it is fine", "not very good and dull"]
    write("chats.jsonl", "\n".join(json.dumps({"messages": [{"role": "user", "content": text}]}) for text in texts))
    return "inputs=chats.jsonl"


@pytest.fixture
def generate(run):
    brief = ("scenario=generation", "scenario.new_tokens=8", "scenario.iterations=1", "hardware.threads=1")
    return lambda *arguments: run(*brief, *arguments)


@pytest.fixture
def llama_server():
    return shutil.which("llama-server") or pytest.skip("needs llama-server on the PATH: run scripts/setup-llamacpp")
