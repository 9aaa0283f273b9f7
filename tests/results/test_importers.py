import csv
import io
import json
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

import runner
from runner.results.importers import import_file
from runner.results.report import UnreadableReport
from runner.results.row import make_row
from tests.support.reports import made_up, store, timed
from tests.support.running import read_rows, write

FLAT = (
    ",model,backend.name,backend.torch_dtype,device,environment.gpus,benchmark.input_shapes.batch_size,"
    "benchmark.new_tokens,forward.latency(s),generate.latency(s),generate.throughput(tokens/s),generate.peak_memory(MB)\n"
    "0,org/a,pytorch,float16,cuda,['A100'],1,512,0.0336,13.2,38.8,15954\n"
    "1,org/b,onnxruntime,,cuda,['A100'],4,512,,,,\n"
)
OURS = "model,backend,hardware,batch_size,status,latency_mean_ms\nGPT2,pytorch,T4,1,ok,1234.5\nGPT2,xla,T4,1,oom,\n"


def test_a_flat_csv_keeps_its_figures_as_printed_and_is_marked_unchecked(cli):
    result = cli("aggregate", write("runs.csv", FLAT), "--out", "out")
    first, second = result.rows
    shown = (
        "scenario",
        "dtype",
        "hardware",
        "latency_mean_ms",
        "output_tokens_s",
        "generate.peak_memory(MB)",
        "checked",
    )
    assert [first[key] for key in shown] == ["generation", "float16", "A100", "13200.0", "38.8", "15954.0", "False"]
    assert float(first["peak_device_memory_mib"]) == pytest.approx(15954e6 / 2**20)
    assert second["status"] == "incomplete"
    assert second["output_tokens_s"] == ""
    assert result.code == 0
    assert "unchecked" in result.out


def test_a_leaderboards_tree_names_the_hardware_and_brings_its_scores(cli):
    table = "model,backend.name,backend.torch_dtype,generate.throughput(tokens/s)\norg/a,pytorch,float32,{}\n"
    for hardware, rate in (("1xA100-80GB", 40), ("4xA100-80GB", 90)):
        write(f"reports/{hardware}/inference_report.csv", table.format(rate))
    write("reports/average_scores.csv", "model,average\nORG/A,54.3\n")
    write("reports/notes.csv", "text,label\nfine,1\n")
    for _ in range(2):  # The second time, its own summary.csv lies among them.
        assert cli("aggregate", "reports").err == ""
        rows = [(row["hardware"], row["output_tokens_s"], row["score"]) for row in read_rows(Path("reports"))]
        assert rows == [("1xA100-80GB", "40.0", "54.3"), ("4xA100-80GB", "90.0", "54.3")]


def benchmark_json(scenario, **latencies):
    backend = {"name": "pytorch", "model": "org/a", "device": "cpu"}
    wrong = {"unit": "x", "value": 1e9}
    report = {
        name: {"latency": {"unit": "s", "values": values}, "throughput": wrong} for name, values in latencies.items()
    }
    text = json.dumps({"config": {"backend": backend, "scenario": scenario}, "report": report})
    return import_file(write("run/benchmark.json", text))[0].metrics


def test_the_rates_of_a_benchmark_json_come_from_its_raw_latencies():
    shapes = {"input_shapes": {"batch_size": 4, "sequence_length": 16}, "generate_kwargs": {"max_new_tokens": 5}}
    found = benchmark_json(shapes, generate=[0.14] * 10, prefill=[0.1] * 10, per_token=[0.01] * 40)
    names = (
        "ttft_p50_ms",
        "tpot_p50_ms",
        "prefill_tokens_s",
        "decode_tokens_s",
        "output_tokens_s",
        "throughput_samples_s",
    )
    assert [found[name] for name in names] == pytest.approx([100, 10, 640, 400, 142.86, 28.57], rel=1e-3)
    arguments = {"per_device_train_batch_size": 2, "gradient_accumulation_steps": 2}
    for steps in (20, 200):
        found = benchmark_json({"training_arguments": arguments}, train=[0.1] * steps, warmup=[9.0])
        assert found["throughput_samples_s"] == pytest.approx(40)


def test_our_summary_reads_back_with_the_same_cells(cli):
    reports = made_up("backend=pytorch,openvino", "tag==1+1,007", "seed=1,2")
    store([*reports, timed("backend=onnxruntime", status="oom", stage="run", error="-No, room.")])
    before = cli("aggregate", "out").rows
    cli("aggregate", "out/summary.csv", "--out", "again")
    after = {row["job"]: row for row in read_rows(Path("again"))}
    for row in before:
        for key in row.keys() - {"checked", "source", "warnings"}:
            assert after[row["job"]][key] == row[key], key
        assert after[row["job"]]["checked"] == "False"
        assert after[row["job"]]["source"] == "summary.csv"


@pytest.mark.parametrize(
    "saved",
    [
        OURS.replace("\n", "\r\n").encode("utf-8-sig"),
        OURS.replace(",", "\t").encode("utf-16"),
        OURS.replace(",", ";").replace("1234.5", "1.234,5"),
        ("Résultats\n" + OURS).encode("cp1252"),
        "".join(f",{line},\n" for line in OURS.splitlines()) + "Total,,,,2,,1234.5,\n",
        "sep=;\n" + OURS.replace(",", ";").replace("1234.5", "1\u202f234,50"),
        OURS.replace("1234.5", '"1,234.50"').replace(",1,", ",1.0,"),
        "Results, 2022,,\n,,,\n" + OURS.replace("model,backend", " Model , BACKEND").replace("ok", "OK") + ",,,,,\n\n",
        OURS.replace("latency_mean_ms", "Latency Mean Ms") + "Total,,,2,,1234.5\n",
        OURS.replace("oom,", "oom,N/A").replace("\n", "\r"),
    ],
)
def test_a_csv_as_spreadsheets_save_it_reads_like_a_clean_one(saved):
    clean = runner.load(write("a/t.csv", OURS))
    assert runner.load(write("b/t.csv", saved)).equals(clean)
    assert clean["latency_mean_ms"].tolist()[0] == 1234.5


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("model;latency_p50_ms\na;1.234\n", "line 2: latency_p50_ms is 1.234, which may have decimals or thousands"),
        (OURS.replace("1234.5", "fast"), "line 2: latency_mean_ms is 'fast'"),
        (OURS.replace("1234.5", "1234,5"), "line 2: more cells than the header has"),
        (OURS.replace("oom", "broke"), "line 3: status is 'broke'"),
        (OURS.replace("hardware", "model"), "two columns are called model"),
        (OURS.replace("GPT2,xla", '"GPT2, small,xla'), "line 3: its quotes"),
        (OURS.encode() + b"\x81", "is not UTF-8"),
        ("a,b\n1,2\n", "has no header with"),
    ],
)
def test_a_file_that_cannot_be_read_is_named_with_the_cause_and_the_rest_load(cli, text, message):
    result = cli("aggregate", write("bad.csv", text), write("good.csv", OURS), "--out", "out")
    assert "bad.csv" in result.err, result.err
    assert message in result.err, result.err
    assert len(result.rows) == 2, result.err


@given(st.lists(st.floats(1e-6, 1e9), min_size=1, max_size=4), st.sampled_from([(",", "."), (";", ","), ("\t", ".")]))
def test_numbers_read_back_exactly_or_are_refused_as_ambiguous(values, form):
    file = io.StringIO()
    rows = [["a", repr(value).replace(".", form[1])] for value in values]
    csv.writer(file, delimiter=form[0]).writerows([["model", "latency_p50_ms"], *rows])
    try:
        assert [report.metrics["latency_p50_ms"] for report in import_file(write("t.csv", file.getvalue()))] == values
    except UnreadableReport as error:
        assert form[0] != ","
        assert "decimals or thousands" in str(error)


@given(st.text(',;"\n\r 1.ae-%', max_size=40))
def test_any_text_beneath_a_header_is_read_or_refused(text):
    try:
        assert import_file(write("t.csv", "model,batch_size,speedup\n" + text))
    except UnreadableReport as error:
        assert "t.csv" in str(error)


def imported_row(backend, launcher=None):
    config = {"backend": {"name": "pytorch", "model": "a", "device": "cuda", **backend}, "launcher": launcher}
    config["scenario"] = {"input_shapes": {"batch_size": 8}}
    text = json.dumps({"config": config, "report": {"forward": {"latency": {"values": [0.5]}}}})
    return make_row(import_file(write("run/benchmark.json", text))[0])


@pytest.mark.parametrize(
    ("backend", "labels"),
    [
        ({"dtype": "torch.bfloat16"}, ("bfloat16", "none", None)),
        ({"model_kwargs": {"dtype": "float16"}}, ("float16", "none", None)),
        ({"ov_config": {"INFERENCE_PRECISION_HINT": "bf16"}}, ("bfloat16", "none", None)),
        ({"autocast_enabled": True}, ("float32", "none", "float16")),
        ({"autocast_enabled": False, "autocast_dtype": "float16"}, ("float32", "none", None)),
        ({"allow_tf32": True}, ("float32", "none", "tf32")),
        ({"allow_tf32": True, "device": "cpu"}, ("float32", "none", None)),
        ({"quantization_config": {"load_in_4bit": True}}, ("float32", "int4", None)),
        ({"quantization_config": {"quant_method": "awq", "skip": ["head"]}}, ("float32", "awq", None)),
        ({"model_kwargs": {"quantization_config": {"bits": 3}}}, ("float32", "int3", None)),
        ({"quantization_config": {"quant_type": "float8"}}, ("float32", "quantized", None)),
        ({"quantization": False, "quantization_config": {"is_static": False}}, ("float32", "none", None)),
    ],
)
def test_a_result_is_labelled_with_the_precision_that_it_ran_in(backend, labels):
    row = imported_row(backend)
    assert (row.get("dtype"), row.get("quantization"), row.get("compute_dtype")) == labels


def test_the_ranks_of_an_inference_share_one_batch():
    assert imported_row({}, {"name": "torchrun", "nproc_per_node": 4})["throughput_samples_s"] == 16


@pytest.mark.parametrize(
    ("heading", "cell", "metric", "value"),
    [
        ("Latency p50 (ms)", "12", "latency_p50_ms", 12),
        ("P95 latency [s]", "0.25", "latency_p95_ms", 250),
        ("Avg. Latency (µs)", "500", "latency_mean_ms", 0.5),
        ("Median-Latency ms", "7", "latency_p50_ms", 7),
        ("Throughput (samples/s)", "90", "throughput_samples_s", 90),
        ("Decode (tokens/s)", "30", "decode_tokens_s", 30),
        ("Peak memory (GiB)", "2", "peak_memory_mib", 2048),
        ("Agreement (%)", "99", "agreement", 0.99),
        ("Agreement (%)", "99%", "agreement", 0.99),
        ("agreement", "99%", "agreement", 0.99),
        ("Speed-up", "1.5", "speedup", 1.5),
    ],
)
def test_headings_as_people_write_them(heading, cell, metric, value):
    [report] = import_file(write("a.csv", f"Model,Backend,{heading}\nbert,pytorch,{cell}\n"))
    assert make_row(report)[metric] == pytest.approx(value)


@pytest.mark.parametrize("rows", ["a,x,1\n,y,2\nb,x,3\n,y,4", "a,,\n,x,1\n,y,2\n\nb,,\n,x,3\n,y,4"])
def test_a_model_that_is_named_once_holds_for_its_group(rows):
    reports = import_file(write("a.csv", f"model,backend,latency_p50_ms\n{rows}\n"))
    assert [row.model + row.backend for row in map(make_row, reports)] == ["ax", "ay", "bx", "by"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("model,backend,Latency (ms)\na,x,1", "column 'Latency \\(ms\\)' does not say"),
        ("model,backend,Latency p50\na,x,1", "column 'Latency p50' does not say"),
        ("model,backend,latency_p50_ms\na,x,1\nb,x,-3", "line 3.*negative"),
        ("model,forward.latency(s)\na,-1", "line 2.*negative"),
        ("model,backend,agreement\na,x,99", "line 2.*share"),
        ("model,backend,latency_p50_ms\n,x,1\na,x,1", "line 2.*no model"),
    ],
)
def test_figures_that_cannot_be_right_are_refused_by_line_or_column(text, message):
    with pytest.raises(UnreadableReport, match=message):
        import_file(write("a.csv", text))
