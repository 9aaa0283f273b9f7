"""How much of the CPU's arithmetic a rate of answers amounts to."""

import timeit

import numpy as np
import torch
import transformers
from recipes import read_images, tokenize
from recipes_generation import NEW_TOKENS
from torch.utils.flop_counter import FlopCounterMode

_SIZE = 2048


def peak_operations():
    """In a second, by the fastest of ten large products in float32."""
    matrix = np.ones((_SIZE, _SIZE), np.float32)
    return 2 * _SIZE**3 / min(timeit.repeat(lambda: matrix @ matrix, number=1, repeat=10))


def operations_of_a_record(name, kind, records):
    """The mean over records that the model's own library answers one by one, so without padding."""
    generators = {"chat": transformers.AutoModelForCausalLM, "translation": transformers.AutoModelForSeq2SeqLM}
    library = generators.get(kind, transformers.AutoModel)
    model = library.from_pretrained(name, dtype="float32", attn_implementation="eager")
    reader = (transformers.AutoImageProcessor if kind == "image" else transformers.AutoTokenizer).from_pretrained(name)
    by_length = sorted(records, key=lambda record: len(str(record)))
    step = len(records) // (3 if kind in (*generators, "image") else 32)
    sample = by_length[step // 2 :: step]
    with torch.no_grad(), FlopCounterMode(display=False) as counter:
        for record in sample:
            if kind == "chat":
                inputs = reader.apply_chat_template(record["messages"], add_generation_prompt=True, return_tensors="pt")
            else:
                inputs = (read_images if kind == "image" else tokenize)(reader, [record])
            if kind in generators:
                model.generate(**inputs, max_new_tokens=NEW_TOKENS, num_beams=1)
            else:
                model(**inputs)
    return counter.get_total_flops() / len(sample)
