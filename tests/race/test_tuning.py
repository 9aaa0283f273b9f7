"""Where the search for a batch size starts, and which sizes it may try."""

import pytest

from runner.results.limits import Limits
from runner.runs.race.candidate import BATCH_SIZE, BATCH_TOKENS
from runner.runs.race.tuning import for_a_pipeline, for_generation
from tests.support.simulated_race import Model

SIZES = {BATCH_SIZE: [4, 1, 16, 64]}
# On two cores, a record then takes 10 ms.
OPERATIONS = 2e9


@pytest.mark.parametrize(
    ("limits", "examples", "start"),
    [(Limits(), 1000, 64), (Limits(), 40, 16), (Limits(max_p95_ms=50), 1000, 4), (Limits(max_p95_ms=1), 1000, 1)],
)
def test_a_pipeline_starts_at_the_largest_batch_that_suits_its_examples_and_its_limit(limits, examples, start):
    assert for_a_pipeline(SIZES, limits, examples, OPERATIONS, 2).first == {BATCH_SIZE: start}


def test_a_budget_of_tokens_is_tuned_in_place_of_the_batch_size_unless_time_is_limited():
    values = SIZES | {BATCH_TOKENS: [512, 256]}
    assert for_a_pipeline(values, Limits(), 1000, OPERATIONS, 2).keys == [BATCH_TOKENS]
    assert for_a_pipeline(values, Limits(max_p95_ms=50), 1000, OPERATIONS, 2).keys == [BATCH_SIZE, BATCH_TOKENS]


@pytest.mark.parametrize(
    ("limits", "examples", "start", "is_tuned"),
    [
        (Limits(), 100, 4, True),
        (Limits(), 10, 4, False),
        (Limits(), 0, 1, False),
        (Limits(max_memory_mib=500), 10, 4, True),
        (Limits(max_ttft_ms=300), 100, 1, True),
    ],
)
def test_a_generation_tries_smaller_batches_only_under_a_limit(limits, examples, start, is_tuned):
    tuning = for_generation(SIZES, limits, examples, is_decoder=False)
    assert tuning.first == {BATCH_SIZE: start}
    assert bool(tuning.keys) == is_tuned


@pytest.mark.parametrize(
    ("limits", "examples", "path"),
    [(Limits(), 128, [16, 128]), (Limits(), 100, [64]), (Limits(max_memory_mib=500), 128, [16, 64, 128])],
)
def test_a_generation_without_a_limit_strides_to_its_largest_batch(limits, examples, path):
    tuning = for_generation({BATCH_SIZE: [4, 1, 16, 64, 128]}, limits, examples, is_decoder=False)
    assert [model.batch_size for model in tuning.paths(Model("m", batch_size=4), BATCH_SIZE)[0]] == path
