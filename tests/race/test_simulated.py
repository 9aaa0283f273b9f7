"""The race's logic, on a simulated machine that drifts and has bursts. No process is started."""

import numpy as np
import pytest

from runner.results.limits import Limit, Limits
from runner.results.sections import Outcome
from runner.results.verdicts.verdict import Finding
from tests.support.simulated_race import Model, race

SEEDS = range(20)


def names(verdict, outcome):
    return [row.get("tag") for row in verdict.rows(outcome)]


def test_a_lead_of_a_fifth_is_found_and_the_clear_losers_get_little_time():
    turns = []
    for seed in SEEDS:
        models = [Model("slow", ms=40), Model("second", ms=12), Model("first", ms=10), Model("third", ms=25)]
        verdict, bench = race(models, Limits(), seed=seed)
        assert names(verdict, Outcome.CHOSEN) == ["first"]
        turns.append(bench.calls["slow"] / 4)
        assert bench.measured == ["first"]
    # The first candidate also takes the opening turns of the second.
    assert np.median(turns) == 4


def test_one_turn_is_enough_for_a_candidate_that_is_far_behind():
    calls = race([Model("first", ms=10), Model("far", ms=100), Model("near", ms=20)], Limits())[1].calls
    assert (calls["far"], calls["near"]) == (4, 8)


@pytest.mark.parametrize(("ms", "fewest", "most"), [(10.5, 0, 3), (9, 40, 40)])
def test_int8_that_leads_only_by_chance_is_seldom_checked_on_every_example(ms, fewest, most):
    models = [Model("float", ms=10), Model("int8", ms=ms, agreement=0.999)]
    assert fewest <= sum(bool(race(models, Limits(), seed=seed)[1].checked) for seed in range(40)) <= most


def test_the_batch_size_is_settled_before_a_check_that_would_hold_for_one_size_only():
    models = [Model("int8", ms=10, more_ms=2, agreement=0.9999, is_checked_by_batch=True)]
    verdict, bench = race(models, Limits(), batch_sizes=[1, 8])
    assert verdict.choice.batch_size == 8
    assert bench.checked == ["int8"]


def test_equal_candidates_are_seldom_called_slower_and_the_simpler_is_usually_chosen():
    verdicts = [race([Model("two", threads=2), Model("one", threads=1)], Limits(), seed=seed)[0] for seed in range(40)]
    assert np.mean([not verdict.rows(Outcome.SLOWER) for verdict in verdicts]) >= 0.85
    assert np.mean([names(verdict, Outcome.CHOSEN) == ["one"] for verdict in verdicts]) >= 0.8


@pytest.mark.parametrize("seed", range(3))
def test_a_leader_that_misses_a_limit_in_its_full_job_gives_way_to_one_that_had_lost(seed):
    verdict, bench = race(
        [Model("leader", ms=10, final_ms=90), Model("loser", ms=30)], Limits(max_p95_ms=60), seed=seed
    )
    assert bench.measured == ["leader", "loser"]
    assert names(verdict, Outcome.CHOSEN) == ["loser"]
    [dropped] = verdict.rows(Outcome.MISSES)
    assert [miss.limit for miss in verdict.results[dropped].misses] == [Limit.P95]


def test_where_nothing_fits_the_nearest_is_named():
    verdict, _ = race([Model("far", ms=90), Model("near", ms=30)], Limits(max_p95_ms=5))
    assert verdict.finding == Finding.NOTHING_FITS
    assert verdict.best.get("tag") == "near"


def test_only_a_leader_that_changes_numbers_is_checked_on_every_example():
    models = [Model("float", ms=30), Model("fast", ms=10, agreement=0.999), Model("slow", ms=40, agreement=0.999)]
    verdict, bench = race(models, Limits(min_agreement=0.99))
    assert names(verdict, Outcome.CHOSEN) == ["fast"]
    assert bench.checked == ["fast"]


def test_int8_that_changes_too_many_answers_is_rescued_only_if_it_would_have_won():
    rescue = Model("mixed", ms=14, agreement=0.9995)
    models = [Model("float", ms=30), Model("int8", ms=10, agreement=0.95, rescue=rescue)]
    assert names(race(models, Limits(min_agreement=0.99))[0], Outcome.CHOSEN) == ["mixed"]
    models = [Model("float", ms=5), Model("int8", ms=10, agreement=0.95, rescue=rescue)]
    assert "mixed" not in race(models, Limits(min_agreement=0.99))[1].calls


def test_a_candidate_that_crashes_has_a_row_and_the_race_goes_on():
    verdict, _ = race([Model("broken", crashes=True), Model("whole")], Limits())
    assert names(verdict, Outcome.CHOSEN) == ["whole"]
    assert [row.status for row in verdict.rows(Outcome.UNTIMED)] == ["crashed"]


def test_a_budget_ends_it_with_the_best_so_far():
    models = [Model("tried", ms=200), Model("untried", ms=10)]
    verdict, bench = race(models, Limits(), budget_s=3)
    assert names(verdict, Outcome.CHOSEN) == ["tried"]
    assert verdict.out_of_time
    assert [row.get("tag") for row in verdict.unfinished] == ["untried"]
    assert bench.now < 3


def test_a_long_budget_is_used_up_before_a_candidate_is_left_untried():
    models = [Model(f"variant {number}", ms=100 - number, engine="one") for number in range(60)]
    verdict, bench = race(models, Limits(), budget_s=50)
    assert verdict.out_of_time
    assert verdict.confirmed
    assert 40 < bench.now < 50


@pytest.mark.slow
@pytest.mark.parametrize("examples", [100, 400, 1000])
def test_a_variant_just_below_the_limit_is_shipped_in_at_most_one_race_of_twenty(examples):
    models = [
        Model("float", ms=30),
        Model("int8", ms=10, agreement=0.9899, rescue=Model("mixed", ms=14, agreement=0.9899)),
    ]
    chosen = [names(race(models, Limits(), seed=seed, examples=examples)[0], Outcome.CHOSEN) for seed in range(100)]
    assert chosen.count(["float"]) >= 95


def test_a_leader_that_was_checked_on_a_sample_is_not_shipped_when_time_runs_out():
    models = [Model("float", ms=30), Model("int8", ms=10, agreement=0.9999)]
    verdict, bench = race(models, Limits(), budget_s=20, check_s=30)
    assert bench.measured == []
    assert names(verdict, Outcome.CHOSEN) == ["float"]


SIZES = [1, 2, 4, 8, 16, 32, 64]


def tried(bench, name):
    return sorted(job.candidate.batch_size for job in bench.jobs if job.candidate.name == name)


def test_only_a_backend_that_could_win_has_its_other_variants_tried():
    models = [
        Model("quick first", ms=10, engine="quick"),
        Model("quick second", ms=6, engine="quick"),
        Model("slow first", ms=40, engine="slow"),
        Model("slow second", ms=50, engine="slow"),
    ]
    verdict, bench = race(models, Limits())
    assert [job.candidate.name for job in bench.jobs] == ["quick first", "slow first", "quick second"]
    assert names(verdict, Outcome.CHOSEN) == ["quick second"]


def test_a_backend_that_had_lost_gets_its_other_variants_once_the_leader_is_out():
    models = [
        Model("int8", ms=10, agreement=0.97),
        Model("slow first", ms=40, engine="slow"),
        Model("slow second", ms=25, engine="slow"),
    ]
    assert names(race(models, Limits())[0], Outcome.CHOSEN) == ["slow second"]


@pytest.mark.parametrize("start", [1, 64])
def test_the_batch_size_is_searched_for_the_limit_from_either_side_and_only_for_the_leader(start):
    # A call of 8 takes 48 ms, and one of 16 takes 80. A p95 is a quarter more.
    models = [Model("first", ms=20, more_ms=4, batch_size=start), Model("far", ms=400, more_ms=40, batch_size=start)]
    verdict, bench = race(models, Limits(max_p95_ms=85), batch_sizes=SIZES)
    assert verdict.choice.batch_size == 8
    assert tried(bench, "far") == [start]


def test_a_search_by_small_steps_ends_near_the_best_despite_the_noise():
    chosen = [race([Model("m", more_ms=6)], Limits(), seed=seed, batch_sizes=SIZES)[0].choice for seed in SEEDS]
    ms_of_an_example = [6 + 4 / row.batch_size for row in chosen]
    assert np.mean(ms_of_an_example) < 1.05 * (6 + 4 / max(SIZES))


def test_a_variant_that_gains_more_from_batches_catches_up_with_the_leader():
    models = [Model("alone", ms=10, more_ms=4), Model("together", ms=11, more_ms=1)]
    verdict, _ = race(models, Limits(), batch_sizes=SIZES)
    assert names(verdict, Outcome.CHOSEN) == ["together"]
    assert verdict.choice.batch_size >= 16


def test_remedies_are_tried_in_turn_until_one_holds_or_is_hardly_faster_than_the_leader():
    def models(second_ms):
        last = Model("third", ms=second_ms + 5, agreement=0.9999)
        second = Model("second", ms=second_ms, agreement=0.97, rescue=last)
        return [Model("float", ms=30), Model("int8", ms=10, agreement=0.95, rescue=second)]

    assert names(race(models(12), Limits())[0], Outcome.CHOSEN) == ["third"]
    assert "third" not in race(models(45), Limits())[1].calls
    assert "third" not in race(models(27.5), Limits())[1].calls


@pytest.mark.parametrize(("agreement", "is_tried"), [(0.8, False), (0.9999, True)])
def test_four_bits_are_tried_only_where_eight_keep_the_answers(agreement, is_tried):
    models = [
        Model("int8", ms=10, agreement=agreement, engine="one"),
        Model("float", ms=12, engine="one"),
        Model("int4", ms=8, agreement=0.7, engine="one", bits=4),
    ]
    assert ("int4" in race(models, Limits())[1].calls) == is_tried


@pytest.mark.parametrize("is_a_remedy", [True, False])
def test_int8_that_fails_does_not_use_up_the_risk_that_proves_sixteen_bits(is_a_remedy):
    """On 600 examples, one change proves 99% at the first test's risk, and not at the second's."""
    chosen = []
    for seed in SEEDS:
        half, int8 = Model("half", ms=20, agreement=0.998, bits=16), Model("close", ms=18.5, agreement=0.987)
        if is_a_remedy:
            int8 = Model("int8", ms=10, agreement=0.9, rescue=Model("mixed", ms=12, agreement=0.987))
        with_int8, without = ([Model("float", ms=40), half, *more] for more in ([int8], []))
        verdicts = (race(models, Limits(), seed=seed, examples=600)[0] for models in (with_int8, without))
        chosen.append([names(verdict, Outcome.CHOSEN) for verdict in verdicts])
    assert all(first == second for first, second in chosen)
    assert chosen.count([["half"], ["half"]]) > 5


def test_int8_is_not_rescued_where_sixteen_bits_change_too_many_answers():
    int8 = Model("int8", ms=10, agreement=0.9, rescue=Model("mixed", ms=12, agreement=0.95))
    models = [Model("float", ms=40), Model("half", ms=20, agreement=0.96, bits=16), int8]
    assert "mixed" not in race(models, Limits())[1].calls
