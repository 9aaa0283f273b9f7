import dataclasses
import json
import shutil

import pytest

from tests.support.reports import store, timed
from tests.support.running import write

OPENVINO = "backend=openvino"
PAIRED = {"speedup": 2.0, "reach": 0.01}
CRASHED = {"status": "crashed", "stage": "run", "error": "It died."}
WAITING = {"status": "incomplete", "stage": "queue", "error": "Not started."}
UNSUPPORTED = {"status": "unsupported", "stage": "config", "error": "No."}
UPGRADED = {"versions": {"torch": "3.0"}}
NAN = float("nan")


@pytest.fixture
def judge(cli):
    """The JSON, once the words and the exit codes are seen to agree with it."""

    def call(*limits, old="old", new="new"):
        arguments = ("compare", old, new, *(limits or ("--fail-over", "5%")))
        plain, strict = cli(*arguments), cli(*arguments, "--strict", "--json", "--markdown")
        found = json.loads(strict.out)
        verdict = found["verdict"]
        assert (plain.code, strict.code) == {"passed": (0, 0), "failed": (1, 1), "inconclusive": (0, 1)}[verdict]
        assert plain.out.splitlines()[-1] == found["reason"]
        assert found["reason"].startswith(f"{verdict.capitalize()}: ")
        assert f"**{verdict.capitalize()}:**" in strict.err
        assert ("passed" in plain.out.lower()) == (verdict == "passed")
        return found

    return call


@pytest.mark.parametrize(
    ("new", "finding", "verdict"),
    [
        ({"ms": 12}, "no clear change", "passed"),
        ({"ms": 8, "speedup": 2 / 1.15}, "slower", "failed"),
        ({"speedup": 2 / 1.03}, "slower", "passed"),
        ({"speedup": 2 / 1.045}, "slower", "inconclusive"),
        ({"speedup": 2 / 1.15, "reach": 0.3}, "no clear change", "inconclusive"),
        ({"speedup": 3.0}, "faster", "passed"),
        ({"ms": 12, "speedup": 1.0, "baseline": UPGRADED}, "inconclusive", "inconclusive"),
        ({"ms": 12, "speedup": 1.0, "model": {"fingerprint": "other"}}, "inconclusive", "inconclusive"),
        ({"ms": 30, "speedup": None}, "slower", "failed"),
        # The baseline became slower too.
        ({"ms": 14}, "inconclusive", "inconclusive"),
        ({"ms": 20}, "slower", "failed"),
        ({"ms": 100, "speedup": 3.0}, "slower", "failed"),
        ({"ms": 16}, "slower", "failed"),
        ({"ms": 100, "speedup": 1.0}, "slower", "failed"),
        ({"ms": 100, "speedup": 0.1, "disturbed": True}, "disturbed", "inconclusive"),
        ({"metrics": {"latency_p50_ms": NAN}}, "not timed", "inconclusive"),
        ({"metrics": {"latency_p50_ms": -1.0}}, "not timed", "inconclusive"),
        ({"metrics": {"speedup": NAN}}, "not timed", "inconclusive"),
        ({"ms": 100, "metrics": {"latency_p50_ms": NAN}}, "slower", "failed"),
        (CRASHED, "new failure", "failed"),
        (WAITING, "new failure", "failed"),
    ],
)
def test_a_paired_job_is_judged_by_its_speed_up_and_its_latency(cli, judge, new, finding, verdict):
    store([timed(OPENVINO, "tag=a", **PAIRED)], "old")
    store([timed(OPENVINO, "tag=b", **PAIRED | new)], "new")
    found = judge()
    assert found["jobs"][0]["finding"] == finding
    assert found["verdict"] == verdict
    assert cli("compare", "old", "new").code == 0


@pytest.mark.parametrize(
    ("new", "verdict"),
    [
        ({"ms": 30}, "failed"),
        ({"ms": 30, "metrics": {"yardstick_ms": 3}}, "failed"),
        ({"ms": 30, **UPGRADED}, "failed"),
        ({"ms": 30, "machine": {"cpu": "other"}}, "failed"),
        ({"ms": 10.4}, "passed"),
        ({"ms": 11}, "inconclusive"),
        ({"ms": 10, **UPGRADED}, "inconclusive"),
        ({"ms": 10, "model": {"fingerprint": "other"}}, "inconclusive"),
        ({"ms": 8, **UPGRADED}, "passed"),
    ],
)
def test_the_default_job_is_judged_by_its_latency(judge, new, verdict):
    store([timed(speedup=1, metrics={"yardstick_ms": 1})], "old")
    store([timed(speedup=1, **new)], "new")
    assert judge()["verdict"] == verdict


def test_one_slowdown_widens_no_other_jobs_allowance(cli, judge):
    store([timed(OPENVINO, **PAIRED), timed(speedup=1)], "old")
    store([timed(OPENVINO, ms=100, **PAIRED), timed(ms=14, speedup=1)], "new")
    assert [(job["verdict"], job["allowance"]) for job in judge()["jobs"]] == [("failed", 0.3)] * 2
    assert "95%" not in cli("compare", "old", "new").out


@pytest.mark.parametrize(("metrics", "verdict"), [({}, "inconclusive"), ({"core_wait_share": None}, "failed")])
def test_an_older_interval_from_one_pair_is_widened(judge, metrics, verdict):
    one_pair = {"reach": 0.005, "baseline": {"pairs": 1}, "metrics": metrics}
    store([timed(OPENVINO, speedup=2, **one_pair)], "old")
    store([timed(OPENVINO, speedup=2 / 1.06, **one_pair)], "new")
    assert judge()["verdict"] == verdict


@pytest.mark.parametrize(
    ("column", "worse", "flag", "tight", "loose"),
    [
        ("agreement", 0.85, "--max-agreement-drop", "0.09", "10%"),
        ("accuracy", 0.85, "--max-accuracy-drop", "1%", "0.1"),
        ("process_memory_mib", 1700, "--max-memory-rise", "20%", "100%"),
        ("latency_p95_ms", 25, "--max-p95-rise", "20%", "150%"),
    ],
)
def test_other_figures_are_listed_and_each_takes_a_limit(cli, judge, column, worse, flag, tight, loose):
    quality = {"agreement": 0.95, "accuracy": 0.95}
    store([timed(OPENVINO, **PAIRED, metrics=quality)], "old")
    store([timed(OPENVINO, **PAIRED, metrics=quality | {column: worse})], "new")
    store([timed(OPENVINO, **PAIRED, metrics=quality | {column: None})], "lost")
    assert f"\n{flag.split('-')[3]} " in cli("compare", "old", "new").out
    assert [judge(flag, limit)["verdict"] for limit in (tight, loose)] == ["failed", "passed"]
    assert judge(flag, loose, new="lost")["verdict"] == "inconclusive"
    assert judge("--fail-over", "5%", flag, loose, old="lost", new="lost")["verdict"] == "inconclusive"


@pytest.mark.parametrize(
    ("before", "after", "weights", "words"),
    [
        (0.99, 0.96, "a", "changes between 3% and 5% of the answers on 100 examples"),
        (1.0, 0.96, "a", "changes 4% of the answers"),
        (1.0, 1.0, "b", "only a run with baseline_model=OLD_MODEL shows"),
        (0.96, 0.96, "a", "within the limit of 5%."),
    ],
)
def test_the_verdict_says_what_the_references_show_of_changed_answers(judge, before, after, weights, words):
    for side, agreement, fingerprint in (("old", before, "a"), ("new", after, weights)):
        model = {"fingerprint": fingerprint, "examples": {"count": 100}}
        store([timed(OPENVINO, **PAIRED, metrics={"agreement": agreement}, model=model)], side)
    assert words in judge()["reason"]


def test_a_limit_on_changed_answers_is_refused_with_the_way_to_get_one(cli):
    result = cli("compare", "old", "new", "--min-agreement", "0.99")
    assert result.code == 2
    assert "baseline_model=OLD_MODEL" in result.err


def test_a_limit_on_a_figure_that_no_job_has_shows_nothing(judge):
    store([timed()], "old")
    store([timed()], "new")
    assert "no job has an accuracy" in judge("--fail-over", "5%", "--max-accuracy-drop", "0.01")["reason"]


@pytest.mark.parametrize("variant", ["+backend.ov_config.NUM_STREAMS=2", "backend.static_shapes=true"])
@pytest.mark.parametrize("old", ["old", "old/summary.csv"])
@pytest.mark.parametrize("tag", ["tag=a", "tag=b"])
def test_a_job_is_matched_with_itself_and_not_with_a_variant(cli, judge, variant, old, tag):
    earlier = timed(OPENVINO, "tag=a")
    del earlier.config["backend"]["static_shapes"]  # As if it came with a later release.
    store([earlier], "old")
    cli("aggregate", "old", "--no-workbook")
    job, other = timed(OPENVINO, tag, ms=30), timed(OPENVINO, tag, variant, ms=9, finished_at="2026-02-02")
    store([job, other], "new")
    found = judge(old=old)
    assert found["verdict"] == "failed"
    assert found["jobs"][0]["job"] == job.job
    assert found["only_new"] == [other.job]


@pytest.mark.parametrize("slower", ["a", "b"])
@pytest.mark.parametrize("apart", ["cpu", "host", "tag", "folder", "baseline"])
def test_each_machine_and_tag_is_compared_with_its_own(judge, apart, slower):
    for side in ("old", "new"):
        for name, ms in (("a", 10), ("b", 40)):
            arguments = {"tag": f"tag={name}", "baseline": f"baseline={'none' if name == 'a' else 'openvino'}"}
            job = timed(
                arguments.get(apart, "seed=42"),
                ms=ms * (3 if (side, name) == ("new", slower) else 1),
                machine={"cpu": "x"} | {apart: name},
                started_at=f"{side}-{name}",
            )
            store([job], f"{side}/{name if apart == 'folder' else side + name}")
    assert sorted(job["time_ratio"]["value"] for job in judge()["jobs"]) == [1, 3]


def test_a_folder_is_never_compared_with_itself(judge):
    store([timed(ms=30, started_at="2026-01-02")], "all/new")
    assert "inside the other" in judge(old="all", new="all/new")["reason"]
    assert "same measurements" in judge(old="all", new="all/../all")["reason"]
    shutil.copytree("all", "copy")
    assert judge(old="all", new="copy")["verdict"] == "inconclusive"
    store([timed(started_at="2026-01-01")], "all/old")
    assert judge(old="all", new="all/new")["verdict"] == "failed"
    assert judge(old="all/old", new="all")["verdict"] == "failed"


def test_the_latest_try_counts_in_new_and_the_latest_result_in_old(judge):
    done = timed(machine={"cpu": "x"}, finished_at="2026-01-01")
    waiting = dataclasses.replace(timed(run=2, **WAITING), versions={})
    store([done, waiting], "resumed")
    store([done], "done")
    assert judge(old="done", new="resumed")["verdict"] == "failed"
    assert judge(old="resumed", new="done")["verdict"] == "passed"


@pytest.mark.parametrize(
    ("old", "new", "beside_a_good_job"),
    [
        (CRASHED, CRASHED, "inconclusive"),
        (WAITING, {}, "inconclusive"),
        (UNSUPPORTED, UNSUPPORTED, "passed"),
        (CRASHED, {}, "passed"),
    ],
)
def test_nothing_comparable_is_inconclusive(judge, old, new, beside_a_good_job):
    store([timed(**old)], "old")
    store([timed(**new)], "new")
    assert "Inconclusive: no job is ok on both sides" in judge()["reason"]
    for side in ("old", "new"):
        store([timed(OPENVINO, **PAIRED)], side)
    assert judge()["verdict"] == beside_a_good_job


@pytest.mark.parametrize(("side", "verdict"), [("old", "inconclusive"), ("new", "failed")])
def test_an_unreadable_report_never_passes(judge, side, verdict):
    files = {name: store([timed(), timed(OPENVINO)], name) for name in ("old", "new")}
    write(files[side][0], "{")
    found = judge()
    assert found["verdict"] == verdict
    assert f"1 report in {side.upper()} cannot be read" in found["reason"]


@pytest.mark.parametrize(
    "fields",
    [
        {"disturbed": "no"},
        {"baseline": {"versions": ["x"]}},
        {"baseline": {"pairs": "1"}},
        {"model": {"fingerprint": []}},
    ],
)
def test_a_value_of_the_wrong_type_makes_one_report_unreadable(cli, judge, fields):
    store([timed(), timed(OPENVINO, **PAIRED)], "old")
    store([timed(), timed(OPENVINO, **PAIRED, **fields)], "new")
    assert "1 report in NEW cannot be read" in judge()["reason"]
    assert cli("recommend", "new").code == 0


def test_without_a_limit_there_is_no_verdict_and_without_a_match_no_pass(cli, judge):
    store([timed()], "old")
    store([timed(ms=99)], "new")
    store([timed(OPENVINO)], "other")
    assert json.loads(cli("compare", "old", "new", "--json").out)["verdict"] is None
    assert cli("compare", "old", "new", "--strict").code == cli("compare", "old", "other").code == 2
    assert "Inconclusive: OLD and NEW have no job in common" in judge(new="other")["reason"]


@pytest.mark.parametrize("limit", ["5", "-5%", "nan%", "%", "inf%"])
def test_a_wrong_limit_is_refused(cli, limit):
    assert cli("compare", "old", "new", f"--fail-over={limit}").code == 2
