import pytest
from hypothesis import given
from hypothesis import strategies as st

from runner.config.expand import expand
from runner.config.presets import Presets
from runner.config.suites import Member, Suites, choose
from runner.errors import UsageError
from tests.support.running import write

MEMBERS = [Member(f"m{number:02}", "") for number in range(25)]


def jobs(*arguments):
    return expand(arguments, Presets(), sweeping=False)


@pytest.mark.parametrize(
    ("wanted", "numbers"),
    [
        ("0-4,7", [0, 1, 2, 3, 4, 7]),
        ("head", range(10)),
        ("TAIL", range(15, 25)),
        ("all", range(25)),
        (None, range(25)),
        ("m2*, m03,3", [3, 20, 21, 22, 23, 24]),
        ([1, "m00"], [0, 1]),
    ],
)
def test_models_are_chosen_by_name_glob_number_and_range(wanted, numbers):
    assert choose(MEMBERS, wanted) == list(numbers)


@given(st.text("0123456789,-m*[] ", max_size=12))
def test_any_choice_is_refused_or_names_members_once_and_in_order(wanted):
    try:
        numbers = choose(MEMBERS, wanted)
    except UsageError as error:
        assert str(error).startswith("models=")
    else:
        assert numbers == sorted(set(numbers) & set(range(25))) != []


def test_the_built_in_suites_are_as_large_as_promised():
    sizes = {name: len(Suites(Presets()).members(name)) for name in Presets().files("suite")}
    assert sizes.pop("huggingface") >= 30
    assert sorted(sizes) == ["explicit", "huggingface-big", "issues", "timm", "torchvision"]
    assert min(sizes.values()) >= 10


def test_a_suite_is_crossed_with_the_grid_and_keeps_each_models_jobs_together():
    configs = jobs("suite=huggingface", "models=bert,0", "backend=pytorch,openvino")
    assert [(config.model.rpartition("/")[2], config.backend.name) for config in configs] == [
        ("albert", "pytorch"),
        ("albert", "openvino"),
        ("bert", "pytorch"),
        ("bert", "openvino"),
    ]
    assert jobs("model=suite:huggingface/bert")[0].recipe == configs[2].recipe


def test_a_users_suite_saved_on_windows_has_settings_that_the_command_line_overrules():
    text = "models:\r\n  a: builtin:bert-tiny\r\n  b: {model: builtin:gpt2-tiny, settings: {seed: 7, tag: x}}\r\n"
    write("conf/suite/mine.yaml", "\ufeff" + text)
    write("conf/suite/plain.yaml", "models: [builtin:vit-tiny]")
    assert [(config.model, config.seed, config.tag) for config in jobs("suite=mine,plain", "tag=y")] == [
        ("builtin:bert-tiny", 42, "y"),
        ("builtin:vit-tiny", 42, "y"),
        ("builtin:gpt2-tiny", 7, "y"),
    ]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["suite=hugingface"], "Did you mean huggingface?"),
        (["suite=timm", "models=99"], "from 0 to 11"),
        (["suite=timm", "models=resnet81"], "Did you mean resnet18?"),
        (["models=head"], "Add suite=NAME"),
        (["suite=timm", "model=builtin:bert-tiny"], "Drop one"),
        (["model=suite:timm/nothing"], "has no such model"),
        (["suite=bad"], "models.a needs exactly one of"),
        (["backend=openvino", "backend.opset=20"], "no effect without an ONNX backend"),
        (["backend=onnxruntime", "backend.opset=17"], "The least is 18"),
        (["backend=onnxruntime", "backend.disabled_passes=[rewrit]"], "Did you mean rewrite?"),
    ],
)
def test_a_mistake_is_refused_with_its_remedy(cli, arguments, message):
    write("conf/suite/bad.yaml", "models: {a: {config: {}}}")
    result = cli(*arguments)
    assert result.code == 2, result.err
    assert message in result.err, result.err


def test_a_suites_models_are_listed_with_their_numbers(cli):
    assert cli("list", "models", "suite=huggingface", "models=3").out.split() == [
        "3",
        "bert",
        "BertForSequenceClassification",
    ]
    assert "huggingface-big" in cli("list", "suites").out
