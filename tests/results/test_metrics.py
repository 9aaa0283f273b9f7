import importlib
import pkgutil

from runner.results import stats
from runner.results.metrics import METRICS, QUALITY, is_rough
from runner.schema import answer_metrics
from runner.schema.metric import Metric


def test_each_declaration_is_the_only_one_of_its_name_and_has_a_column():
    names = [module.name for module in pkgutil.iter_modules(stats.__path__, f"{stats.__name__}.")]
    for module in (answer_metrics, *map(importlib.import_module, names)):
        for value in vars(module).values():
            if isinstance(value, Metric):
                assert METRICS.get(value.name) is value, f"{value.name} in {module.__name__}"


def test_a_figure_of_quality_brings_a_column_for_the_reference():
    assert [figure.name for figure in QUALITY][:2] == ["f1", "accuracy"]
    assert METRICS["reference_wer"].label == "Reference's word error rate"
    assert "reference_cosine_mean" not in METRICS


def test_a_percentile_is_rough_by_the_count_of_its_own_calls():
    figures = {"samples": 200, "latency_p95_ms": 3, "latency_p99_ms": 4, "requests": 50, "response_p95_ms": 5}
    assert not is_rough("latency_p95_ms", figures)
    assert is_rough("latency_p99_ms", figures)
    assert is_rough("response_p95_ms", figures)
    assert not is_rough("response_p99_ms", figures)
