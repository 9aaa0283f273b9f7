"""Each setting of a generation shows in its tokens."""

import dataclasses

import numpy as np
import pytest
import torch

from runner.models.decoding import Decoding
from runner.models.generate_loop import Loop
from tests.support.tiny import build

IDS = np.array([[5, 9, 33, 7], [8, 8, 100, 41]])
GREEDY = Decoding(12)


@pytest.fixture(scope="module")
def generate():
    loop = Loop(build("gpt2").eval(), torch.from_numpy)

    def call(**settings):
        generation = loop.generation(
            {"input_ids": IDS, "attention_mask": IDS * 0 + 1}, dataclasses.replace(GREEDY, **settings)
        )
        generation.before()
        generation.run()
        assert len(generation.marks) == 12
        return generation.tokens().tolist()

    return call


def test_sampling_follows_its_seed(generate):
    assert generate(sample=True, seed=1) == generate(sample=True, seed=1) != generate(sample=True, seed=2)


@pytest.mark.parametrize("narrow", [{"top_k": 1}, {"top_p": 0.001}, {"temperature": 0.001}, {"extra": {"min_p": 1.0}}])
def test_sampling_from_one_candidate_is_greedy(generate, narrow):
    assert generate(sample=True, **narrow) == generate() != generate(sample=True)


def test_beams_find_another_sequence(generate):
    assert generate(num_beams=4) != generate()


def test_generate_kwargs_reach_the_loop(generate):
    [[first, *_], _] = generate()
    assert first not in np.ravel(generate(extra={"suppress_tokens": [first]}))
    assert all(len(set(row)) == 12 for row in generate(extra={"no_repeat_ngram_size": 1}))
    assert generate(extra={"cache_implementation": "static"}) == generate()
