import shlex
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from runner.cli.web.fields import read_catalogue
from runner.cli.web.request import read_request
from runner.cli.web.settings import Settings
from runner.cli.web.tasks import guess_task
from runner.cli.web.wording import for_the_form
from runner.config.expand import expand
from runner.config.naming import job_name
from runner.config.presets import Presets
from tests.support.running import write

FORM = {"model": "builtin:bert-tiny", "backend": ["pytorch", "onnxruntime", "openvino"]}


@pytest.fixture(scope="module")
def catalogue():
    return read_catalogue(Presets())


@pytest.fixture
def read(catalogue):
    write("models/good/config.json", '{"architectures": ["BertForMaskedLM"]}')
    write("models/net.py", "")
    write("private/model/config.json", "{}")
    write("private/texts.txt", "secret")
    Path("models/link").symlink_to(Path("private/model").resolve())
    rules = Settings([Path("out")], allowed=[Path("models").resolve()])
    return lambda values: read_request(FORM | values, catalogue, rules)


def test_the_command_line_and_the_yaml_give_the_same_jobs_and_an_option_reaches_only_its_backend(read):
    values = {"scenario.input_shapes.batch_size": "8", "openvino:backend.static_shapes": "true", "tag": "a, b=1+1"}
    request = read(values | {"generation:scenario.new_tokens": "junk, in a section that is hidden"})
    assert request.mistakes == {}
    lines = [shlex.split(line)[3:] for line in request.command_line().splitlines()]
    typed = [
        config for line in lines for config in expand([word for word in line if word != "-m"], Presets(), sweeping=True)
    ]
    write("sweeps/mine.yaml", request.as_yaml())
    assert sorted(map(job_name, typed)) == sorted(map(job_name, expand(["sweep=mine"], Presets(), sweeping=True)))
    assert [(config.tag, getattr(config.backend, "static_shapes", None)) for config in typed] == [
        ("a, b=1+1", None),
        ("a, b=1+1", None),
        ("a, b=1+1", True),
    ]


@pytest.mark.parametrize(
    ("name", "value", "message"),
    [
        ("tag", "${oc.env:HOME}", "interpolations"),
        ("model", "models/net.py:make", "Python files"),
        ("model", "private/model", "a folder that this app may read"),
        ("model", "models/../private/model", "a folder that this app may read"),
        ("model", "models/link", "a folder that this app may read"),
        ("model", "a/b,./private/model", "a folder that this app may read"),
        ("reference", "/nowhere/at/all", "a folder that this app may read"),
        ("inputs", "private/texts.txt", "a folder that this app may read"),
        ("forward_kwargs", "{_target_:1}", "cannot be set from here"),
        ("forward_kwargs", "{hydra:{job:1}}", "cannot be set from here"),
        ("pytorch:backend.torch_compile_config", "{options:{cpp.cxx:mine}}", "cannot be set from here"),
        ("openvino:backend.ov_config", "{CACHE_DIR:1}", "cannot be set from here"),
        ("onnxruntime:backend.session_options", "{session.x:/tmp/a}", "Text is taken only"),
        ("backend", ["pytorch hydra.run.dir=x"], "from the list"),
        ("backend", [], "at least one"),
        ("baseline", "../../x", "is not a choice"),
        ("scenario.duration", "3600", "limit of 60"),
        ("scenario.input_shapes.batch_size", "1,2", "a whole number"),
        ("scenario.input_shapes.sequence_length", "100000", "limit of 4,096"),
        ("pytorch:backend.amp_dtype", "bfloat16", "no effect without"),
    ],
)
def test_a_value_that_is_no_plain_data_or_beyond_a_limit_is_refused_at_its_field(read, name, value, message):
    mistakes = read({name: value}).mistakes
    assert list(mistakes) == [name], mistakes
    assert message in str(mistakes), mistakes


def test_what_only_the_operator_may_set_has_no_field_and_is_passed_over(read, catalogue):
    keys = ["baseline_python", "trust_remote_code", "output_dir", "cache_dir", "sweep", "push_to", "max_parameters"]
    keys += ["launcher.max_memory", "hardware.slurm.setup", "hydra.run.dir", "env", "backend.server_arguments"]
    keys += [f"backend.{name}" for name in ("url", "command", "api_key_env", "extra_body", "server")]
    assert not {item.key for group in catalogue.groups for item in group.fields} & set(keys)
    sent = {"backend": ["endpoint"], "endpoint:backend.url": "http://127.0.0.1:1/v1", "endpoint:backend.command": "id"}
    assert read(sent).commands() == read({"backend": ["endpoint"]}).commands()
    assert read(dict.fromkeys(keys, "true")).commands() == read({}).commands()


def test_null_is_taken_where_the_help_offers_it(read):
    assert read({"hardware.threads": "Null"}).shared["hardware.threads"] is None
    assert list(read({"scenario.duration": "null"}).mistakes) == ["scenario.duration"]


@pytest.mark.parametrize(
    ("message", "shown"),
    [
        ("It is rough. Raise scenario.max_duration.", "It is rough. Raise scenario.max_duration."),
        ("Within --min-agreement 0.99.", "Within “Same answers (%)” 99."),
        ("Lower --min-agreement from 1 to 0.975.", "Lower “Same answers (%)” from 100 to 97.5."),
        ("It took too much. Raise launcher.max_memory.", "It took too much."),
        (
            "It holds for one call. For a queue, add --rate.",
            "It holds for one call. For a queue, fill in “Requests a second”.",
        ),
    ],
)
def test_advice_names_only_what_the_form_has(message, shown):
    assert for_the_form(message) == shown


def test_any_tag_is_refused_or_arrives_as_it_was_typed(read):
    @settings(max_examples=10)
    @given(st.text("a ,'\"\\${}[]=:~-é", min_size=1, max_size=8))
    def check(tag):
        if not (request := read({"tag": tag, "backend": ["pytorch"]})).mistakes:
            [config] = expand(request.commands()[0][:-1], Presets(), sweeping=True)
            assert config.tag == tag.strip()

    check()


def test_a_users_preset_appears_and_the_task_is_found_from_the_model(read):
    write("conf/backend/half.yaml", "defaults: [pytorch]\ndtype: bfloat16")
    catalogue = read_catalogue(Presets())
    assert "half" in next(group.presets[1] for group in catalogue.groups if group.title == "Only for pytorch")
    assert read({"model": "models/good"}).mistakes == {}
    tasks = [guess_task(model, Presets()) for model in ("./models/good", "builtin:t5-tiny", "./private/model")]
    assert tasks == ["fill-mask", "text2text-generation", "auto"]


@pytest.mark.slow
def test_a_model_beyond_the_limit_is_unsupported_before_it_is_built(run):
    row = run("model=suite:huggingface-big/tinyllama-1.1b", "max_parameters=1000000").row()
    assert row["status"] == "unsupported"
    assert "has 1,100,048,384 parameters" in row["error"]
