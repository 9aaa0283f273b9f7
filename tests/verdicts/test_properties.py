"""What must hold for any folder of results."""

import tempfile
from pathlib import Path

from hypothesis import given, settings
from hypothesis import strategies as st

from runner.results.collect import Collector
from runner.results.limits import Limits
from runner.results.sections import Outcome
from runner.results.table import build_table
from runner.results.verdicts.compare import Side, compare
from runner.results.verdicts.gate import Thresholds
from runner.results.verdicts.recommend import recommend
from tests.support.reports import timed
from tests.support.running import write

BATCH = "scenario.input_shapes.batch_size"
# Few values, so that equal figures and times are common.
JOBS = st.fixed_dictionaries(
    {
        "backend": st.sampled_from(["pytorch", "openvino", "onnxruntime"]),
        "batch": st.sampled_from([2, 2, 8]),
        "run": st.integers(1, 2),
        "ms": st.sampled_from([10.0, 10.2, 12.0, 30.0]),
        "speedup": st.sampled_from([None, 1.9, 2.0, 2.0, 3.0]),
        "reach": st.sampled_from([0.01, 0.01, 0.2]),
        "status": st.sampled_from(["ok"] * 7 + ["failed", "incomplete", "unsupported"]),
        "disturbed": st.sampled_from([False] * 7 + [True]),
        "cpu": st.sampled_from(["A", "A", "B"]),
        "day": st.integers(1, 2),
    }
)
SWEEPS = st.lists(JOBS, min_size=1, max_size=6, unique_by=lambda job: (job["backend"], job["batch"], job["run"]))
quick = settings(max_examples=60)


def report_of(job, slower_by=1.0):
    speedup = job["speedup"] and (1 if job["backend"] == "pytorch" else job["speedup"] / slower_by)
    return timed(
        f"backend={job['backend']}",
        f"{BATCH}={job['batch']}",
        ms=job["ms"] * slower_by,
        speedup=speedup,
        machine={"cpu": job["cpu"]},
        finished_at=f"2026-01-0{job['day']}",
        **{key: job[key] for key in ("reach", "run", "status", "disturbed")},
    )


def stored(reports):
    """The folders are numbered, so they are read in the order given."""
    with tempfile.TemporaryDirectory(dir=".") as root:
        for number, report in enumerate(reports):
            write(Path(root, "sweep", str(number), "report.json"), report.to_json())
        return build_table(Collector().collect([Path(root, "sweep")]).reports)


def verdicts(old, new):
    found = compare(Side(stored(old).rows), Side(stored(new).rows), Thresholds(0.05))
    return found.gate.status, {(change.old.job, change.row.job): change.status for change in found.changes}


def advice(reports):
    table = stored(reports)
    choices = [
        (own.choice and own.choice.job, [row.job for row in own.rows(Outcome.TIED)])
        for own in recommend(table, Limits())
    ]
    return choices, {row.job: row.rank for row in table.rows}


@quick
@given(SWEEPS, SWEEPS, st.randoms())
def test_the_order_of_files_never_changes_a_verdict(old, new, chance):
    old, new = list(map(report_of, old)), list(map(report_of, new))
    shuffled = [chance.sample(side, len(side)) for side in (old, new)]
    assert verdicts(*shuffled) == verdicts(old, new)
    assert advice(shuffled[1]) == advice(new)


@quick
@given(SWEEPS, st.data())
def test_making_new_slower_never_turns_a_failure_into_a_pass(old, data):
    new = [data.draw(JOBS) | {key: job[key] for key in ("backend", "batch", "run")} for job in old]
    factors = [data.draw(st.sampled_from([1.0, 1.03, 1.2, 2.0, 10.0])) for _ in new]
    severity = {None: 0, "passed": 0, "inconclusive": 1, "failed": 2}.get
    old = list(map(report_of, old))
    before, each_before = verdicts(old, map(report_of, new))
    after, each_after = verdicts(old, map(report_of, new, factors))
    assert severity(after) >= severity(before)
    assert all(severity(each_after[pair]) >= severity(verdict) for pair, verdict in each_before.items())


@quick
@given(SWEEPS, JOBS, st.sampled_from([1.04, 1.5, 10.0]))
def test_adding_a_row_that_is_over_three_percent_slower_never_changes_the_choice(jobs, other, slower_by):
    reports = list(map(report_of, jobs))
    [(chosen, _)], _ = advice(reports)
    if chosen is not None:
        [best] = [job for job, report in zip(jobs, reports, strict=True) if report.job == chosen]
        # Worse by its throughput, and by its speed-up if it has one. Its other facts are anything.
        like = {"ms": best["ms"] * other["batch"] / best["batch"], "backend": "pytorch-compile"}
        like["speedup"] = best["speedup"] and (1 if best["backend"] == "pytorch" else best["speedup"])
        assert advice([*reports, report_of(other | like, slower_by)])[0][0][0] == chosen
