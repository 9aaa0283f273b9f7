import pytest

from runner.errors import trim_paths
from runner.results.table import build_table
from runner.views.markdown import summary_markdown
from runner.views.sections import named_funnels
from tests.support.reports import made_up


def job(number, backend, speedup=2.0, *more, **fields):
    metrics = {
        "speedup": speedup,
        "speedup_low": speedup * 0.9,
        "speedup_high": speedup * 1.1,
        "export_s": number + 1.0,
    }
    arguments = ("scenario=export", "suite=explicit", f"models={number}", f"backend={backend}", *more)
    return made_up(*arguments, metrics=metrics, **fields)[0]


def failed(number, stage, error="It broke.", status="failed"):
    return job(number, "openvino", status=status, stage=stage, error=error)


def test_each_model_counts_as_far_as_it_got_and_the_mean_covers_only_the_common_ones():
    reports = [job(0, "openvino", 4.0), job(1, "openvino", 1.0), job(2, "openvino", 0.25), failed(3, "eager")]
    reports += [failed(4, "export", "No rule for 'aten.a' at 12"), failed(5, "export", "No rule for 'aten.b' at 7")]
    reports += [failed(6, "compile"), failed(7, "check", status="mismatch")]
    reports += [job(number, "onnxruntime", 2.0 if number < 3 else 100.0) for number in range(8)]
    found = named_funnels(table := build_table(reports))
    assert found["openvino"].counts == [8, 7, 5, 4, 3, 2]
    assert found["openvino"].buckets == [1, 0, 1, 0, 0, 1]
    assert [(funnel.geometric_mean.value, funnel.common) for funnel in found.values()] == [
        (pytest.approx(2.0), 3),
        (pytest.approx(1.0), 3),
    ]
    assert "2.00× (1.89–2.12)" in summary_markdown(table)
    assert "openvino, 2 failed at export (attention, recurrent)" in summary_markdown(table)


def test_without_a_baseline_no_model_is_called_slower():
    table = build_table(made_up("scenario=export", "suite=explicit", "models=0-1", "backend=openvino", "baseline=none"))
    assert named_funnels(table)["openvino"].counts == [2, 2, 2, 2, 2, None]
    assert "None" not in summary_markdown(table)


def test_a_disturbed_row_is_in_no_bucket_and_no_mean():
    table = build_table([job(0, "openvino", 2.0), job(1, "openvino", 1416.0, disturbed=True)])
    [funnel] = named_funnels(table).values()
    assert funnel.counts[-2:] == [2, 1]
    assert sum(funnel.buckets) == 1
    assert funnel.geometric_mean.value == pytest.approx(2)
    assert "1 disturbed row left out" in summary_markdown(table)


def test_two_runs_are_told_apart_by_their_tag():
    reports = [job(number, "openvino", 2.0, f"tag={tag}") for number in (0, 1) for tag in ("old", "new")]
    assert sorted(named_funnels(build_table(reports))) == ["openvino tag=new", "openvino tag=old"]


@pytest.mark.parametrize(
    ("message", "trimmed"),
    [
        ('File "/home/ann/.venv/lib/python3.11/site-packages/torch/fx/a.py", line 3', 'File "torch/fx/a.py", line 3'),
        ("Load model from /data/jobs/x/model.onnx failed", "Load model from model.onnx failed"),
        ("No such directory: /home/ann/models/enc", "No such directory: enc"),
        ("node /encoder/layer.0/MatMul, 1/2, https://pytorch.org/docs/export.html", None),
    ],
)
def test_absolute_paths_are_trimmed_and_nothing_else(message, trimmed):
    assert trim_paths(message) == (trimmed or message)
