"""How `decide` ends in the terminal, for every kind of verdict."""

import functools
import html
import io
import math
import re
import shlex
from dataclasses import replace
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from rich.cells import cell_len

from runner.results.limits import Limits
from runner.results.row import make_row
from runner.results.table import build_table
from runner.results.verdicts.across import across_hardware
from runner.results.verdicts.recommend import recommend
from runner.results.verdicts.stored import to_store
from runner.results.verdicts.trades import trades
from runner.results.verdicts.verdict import Finding
from runner.results.warnings import JobWarning, WarningKind
from runner.runs.deciding import command_with
from runner.views import page
from runner.views.answers import answer_of, answers
from runner.views.console import make_console
from runner.views.ending import Ending, Shipment, show_ending
from runner.views.markdown import summary_markdown
from runner.views.page.answer import answers_html
from runner.views.page.standings import standings
from tests.support.load import under_load
from tests.support.reports import timed
from tests.support.simulated_race import Model, race

FOLDER = Path("outputs/2026-01-01/12-00-00")
ARGUMENTS = ["model=./m", "inputs=val.csv"]
LONG_ARGUMENTS = ["model=distilbert/distilbert-base-uncased-finetuned-sst-2-english", "inputs=examples/reviews.csv"]
SHIPPED = Shipment("python ship/predict.py 'a fine film'", 445, 445)
EXAMPLES = {"examples": {"count": 1921}}
CUT = JobWarning(WarningKind.TRUNCATED, "212 of 1,921 examples were cut to 512 tokens.", "Their ends do not count.")
STATIC = ("backend=openvino", "backend.quantization=int8-static", "backend.dtype=bfloat16", "hardware.threads=2")
INT4 = ("backend=onnxruntime", "backend.quantization=int4", "hardware.threads=2")


def judged(*reports, **limits):
    [verdict] = recommend(build_table(reports), Limits(**limits))
    return replace(verdict, raced=True)


def lossy(agreement, **more):
    return {"metrics": {"agreement": agreement, "relative_error": 0.05, **more}, "model": EXAMPLES}


def winner(**more):
    return timed(*STATIC, ms=7, speedup=8.8, reach=0.15, **lossy(0.9953), **more)


def faster():
    return timed(*INT4, ms=3, speedup=20, **lossy(0.965))


def crashed():
    return timed("backend=pytorch-compile", status="crashed", stage="run", error="It broke" + ", badly" * 55)


def generating(*arguments, ms, speedup, **more):
    figures = lossy(1.0, agreement_unfinished=0.0, ttft_p50_ms=ms / 9, output_tokens_s=64e3 / ms)["metrics"] | more
    model = EXAMPLES | {"task": "text-generation"}
    return timed("scenario=generation", *arguments, ms=ms, speedup=speedup, metrics=figures, model=model)


def on_nodes(**limits):
    return [
        judged(under_load("backend=openvino", ms=ms, also={"hardware": node(name, price)}), **limits)
        for name, ms, price in (("dear", 5, 9.0), ("cheap", 10, 1.0))
    ]


def node(name, price):
    return timed().config["hardware"] | {"name": name, "price_per_hour": price}


KINDS = {
    "ship": lambda: judged(winner(), timed(ms=60, speedup=1, model=EXAMPLES)),
    "trade": lambda: judged(winner(), faster()),
    "caveats": lambda: judged(winner(warnings=[CUT]), faster(), crashed(), max_p95_ms=50),
    "tie": lambda: judged(*(timed(f"backend={name}", speedup=2) for name in ("openvino", "onnxruntime", "tensorflow"))),
    "too slow": lambda: judged(winner(), crashed(), max_p95_ms=5, max_memory_mib=100),
    "too lossy": lambda: judged(faster()),
    "unprovable": lambda: judged(timed(*INT4, metrics={"relative_error": 0.05}), max_p95_ms=1, max_memory_mib=1),
    "nothing ran": lambda: judged(crashed()),
    "disturbed": lambda: judged(winner(disturbed=True)),
    "no time at all": lambda: replace(judged(timed(status="incomplete")), out_of_time=True),
    "generates": lambda: judged(
        generating(*STATIC, ms=900, speedup=3), generating(*INT4, ms=400, speedup=7, agreement=0.9), max_ttft_ms=500
    ),
    "rate": lambda: judged(under_load("backend=openvino", "hardware.price_per_hour=0.09"), rate=200, max_p95_ms=50),
    "rate too tight": lambda: judged(under_load("backend=openvino"), rate=200, max_p95_ms=5),
    "hardware": lambda: across_hardware(on_nodes(rate=50, max_p95_ms=50, minimise="cost")),
}


@functools.cache
def verdict_of(kind):
    return KINDS[kind]()


@st.composite
def simulated(draw):
    figures = st.tuples(st.sampled_from([10, 10.1, 25]), st.sampled_from([None, 0.999, 0.97]), st.integers(0, 5))
    models = [
        Model(f"m{number}", ms=ms, agreement=agreement, crashes=luck == 5)
        for number, (ms, agreement, luck) in enumerate(draw(st.lists(figures, min_size=1, max_size=3)))
    ]
    limits = Limits(max_p95_ms=draw(st.sampled_from([None, 20, 5])))
    budget_s = draw(st.sampled_from([math.inf, 0.5]))
    return race(models, limits, budget_s=budget_s, examples=draw(st.sampled_from([2000, 40])))[0]


def printed(*verdicts, arguments=ARGUMENTS, **more):
    screen = io.StringIO()
    ending = Ending(verdicts, FOLDER / "report.html", functools.partial(command_with, arguments, FOLDER), **more)
    show_ending(make_console(screen), ending)
    return screen.getvalue().strip()


def words(text):
    return " ".join(text.split())


def as_stored(verdict, folder=None):
    holder = verdict.best or next(iter(verdict.results))
    stored = {"verdict": to_store(verdict, until="2026")}
    return [replace(row.report, race=stored if row is holder else {}, folder=folder) for row in verdict.results]


def check_the_ending(verdict, arguments, ships, is_flawed):
    ending = {"was_asked_to_ship": ships}
    if ships and verdict.choice:
        ending["shipment"] = replace(SHIPPED, same=443, generated=4, generated_alike=3) if is_flawed else SHIPPED
    elif ships and is_flawed:
        ending["stale_folder"] = Path("ship")
    said, answer = printed(verdict, arguments=arguments, **ending), answer_of(verdict)
    lines = said.splitlines()
    assert sum(math.ceil(cell_len(line) / 100) for line in lines) <= 6, said
    assert words(said).startswith(answer.sentence[:60]), said
    if verdict.choice:
        assert words(said).startswith(answer.sentence), said
    assert f": {FOLDER}/report.html" in said
    assert ("best so far" in words(said)) == bool(verdict.choice and verdict.out_of_time), said
    assert ("443 of 445" in said or "earlier decision" in said) == (ships and is_flawed), said
    if verdict.choice and (offered := trades(verdict)):
        assert f"With {offered[0].looser.as_flags()}," in said
    if verdict.choice:
        assert lines[-1].startswith("Done. Try it: " if ships else ("To ship it", "To resume")), said
    elif verdict.out_of_time or verdict.finding == Finding.DISTURBED:
        assert lines[-1].startswith("To resume"), said
    counted = re.search(r"Report, with (\d+) caveat", said)
    unsaid = [caveat for caveat in (*answer.caveats, *answer.warnings) if words(caveat) not in words(said)]
    assert len(unsaid) == (int(counted[1]) if counted else 0), said


def check_the_files(*verdicts, answer):
    table = build_table([report for number, one in enumerate(verdicts) for report in as_stored(one, str(number))])
    for written in (answers_html(answers(table)), summary_markdown(table).replace("\\", "")):
        for part in (answer.sentence, answer.details, *answer.caveats, *answer.warnings):
            assert part in html.unescape(written)


@settings(max_examples=120)
@given(st.sampled_from(list(KINDS)), st.booleans(), st.sampled_from([ARGUMENTS, LONG_ARGUMENTS * 3]), st.data())
def test_any_kind_of_verdict_ends_in_six_lines_that_count_what_they_leave_out(kind, is_late, arguments, data):
    verdict = replace(verdict_of(kind), out_of_time=True, confirmed=False) if is_late else verdict_of(kind)
    check_the_ending(verdict, arguments, data.draw(st.booleans()), data.draw(st.booleans()))


@settings(max_examples=25)
@given(simulated(), st.booleans(), st.booleans())
def test_any_race_ends_in_six_lines_and_the_files_have_the_rest(verdict, ships, is_flawed):
    check_the_ending(verdict, LONG_ARGUMENTS, ships, is_flawed)
    check_the_files(verdict, answer=answer_of(verdict))


@pytest.mark.parametrize("kind", [kind for kind in KINDS if kind != "hardware"])
def test_the_page_and_the_markdown_have_every_figure_and_caveat(kind):
    check_the_files(verdict_of(kind), answer=answer_of(verdict_of(kind)))


def test_the_answer_across_kinds_of_node_is_on_the_page_too():
    races = on_nodes(rate=50, max_p95_ms=50, minimise="cost")
    assert "On dear, the best candidate costs" in printed(across_hardware(races))
    check_the_files(*races, answer=answer_of(across_hardware(races)))
    table = build_table([*as_stored(races[0], "dear"), *as_stored(races[1], "cheap")])
    assert answers(table)[0].choice.hardware == "cheap"
    assert "the best of hardware cheap, dear" in page.render(table, page.Front())
    ranks = {row.hardware: (one.rank, one.outcome) for row, one in standings(table, lambda row: 0).items()}
    assert ranks == {"cheap": (1, "chosen"), "dear": (2, "costs more")}


def test_the_usual_ending():
    assert printed(verdict_of("trade"), was_asked_to_ship=True, shipment=SHIPPED).splitlines() == [
        "Ship OpenVINO int8-static and bfloat16: 8.8× faster than PyTorch, 99.5% of 1,921 answers unchanged.",
        "Settings: batch 2, 2 threads. It does 286 examples/s, and its p95 is 8.75 ms.",
        "With --min-agreement 0.95, ONNX Runtime int4 is 2.3× faster still: it changes 3.50% of the answers.",
        "predict.py gave 445 of 445 answers as measured.",
        "Report: outputs/2026-01-01/12-00-00/report.html",
        "Done. Try it: python ship/predict.py 'a fine film'",
    ]


@pytest.mark.parametrize(
    ("count", "limits", "is_said"), [(16, {}, True), (299, {}, False), (16, {"min_agreement": 0.8}, False)]
)
def test_where_too_few_examples_kept_int8_out_of_the_race_the_answer_says_so(count, limits, is_said):
    verdict = judged(timed("backend=openvino", speedup=2, model={"examples": {"count": count}}), **limits)
    for said in (printed(verdict), answer_of(verdict).details):
        assert ("int8 was not tried: proving 99% takes 299 examples, and it would have 16." in said) == is_said


@pytest.mark.parametrize("limit", [["--max-p95-ms", "5"], ["--max-p95-ms=5"]])
def test_where_nothing_fits_the_next_command_has_a_limit_that_does(limit):
    said = printed(judged(winner(), max_p95_ms=5), arguments=["model=./m", *limit, "--ship", "a b"])
    command = shlex.split(said.splitlines()[-1].partition(" decide ")[2])
    assert command == ["model=./m", "--ship", "a b", "--max-p95-ms", "8.75", f"output_dir={FOLDER}"]
    assert judged(winner(), max_p95_ms=8.75).choice


def test_where_the_budget_allowed_nothing_the_next_command_has_none():
    said = printed(verdict_of("no time at all"), arguments=["model=./m", "--budget", "1s"])
    assert said.endswith(f" decide model=./m output_dir={FOLDER}")


def test_a_disturbed_race_that_ran_out_of_time_says_one_thing():
    row = make_row(winner(disturbed=True))
    verdict = replace(verdict_of("ship"), results={row: next(iter(verdict_of("ship").results.values()))}, best=row)
    answer = answer_of(replace(verdict, out_of_time=True, confirmed=False))
    assert answer.sentence.startswith("Cannot tell: other processes disturbed")
    assert answer.caveats == ["Time ran out before the close candidates were settled."]


def test_each_of_several_models_has_its_answer():
    said = printed(verdict_of("caveats"), verdict_of("too slow"))
    first, second, last = said.split("\n\n")
    assert first.splitlines()[1].startswith("Ship OpenVINO")
    assert second.splitlines()[1].startswith("Nothing fits")
    assert last.startswith("Report, with")


@pytest.mark.parametrize(
    ("ending", "start"), [({"interrupted": True}, "Report"), ({"without_answer": ["gpu"]}, "Cannot tell")]
)
def test_without_a_verdict_it_ends_on_the_command_that_resumes(ending, start):
    said = printed(**ending)
    assert said.startswith(start)
    assert re.search(f"To resume: .* decide model=./m inputs=val.csv output_dir={FOLDER}$", said)
