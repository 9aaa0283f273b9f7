import json
import shlex
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from runner.cli.web.forms.catalogue import read_catalogue
from runner.cli.web.forms.decide import DecideForm
from runner.cli.web.forms.sweep import SweepForm
from runner.cli.web.settings import Settings
from runner.cli.web.task_guess import guess_task
from runner.cli.web.uploads import Uploads
from runner.config.expand import expand
from runner.config.naming import job_name
from runner.config.presets import Presets
from tests.support.running import write

FORM = {"model": "builtin:bert-tiny", "backend": ["pytorch", "onnxruntime", "openvino"]}


@pytest.fixture(scope="module")
def catalogue():
    return read_catalogue(Presets())


@pytest.fixture
def rules():
    write("models/good/config.json", '{"architectures": ["BertForMaskedLM"]}')
    write("models/net.py", "")
    write("private/model/config.json", "{}")
    write("private/texts.txt", "secret")
    Path("models/link").symlink_to(Path("private/model").resolve())
    return Settings([Path("out")], allowed=[Path("models").resolve()])


@pytest.fixture
def read(catalogue, rules):
    return lambda values: SweepForm(catalogue, rules).check(FORM | values)


@pytest.fixture
def read_decide(catalogue, rules):
    uploads = Uploads()
    yield lambda values, folder=None: DecideForm(catalogue, rules, uploads).check(FORM | values, folder)
    uploads.close()


def test_the_command_line_and_the_yaml_give_the_same_jobs_and_an_option_reaches_only_its_backend(read):
    values = {"scenario.input_shapes.batch_size": "8", "openvino:backend.static_shapes": "true", "tag": "a, b=1+1"}
    request = read(values | {"generation:scenario.new_tokens": "junk, in a section that is hidden"})
    assert request.mistakes == {}
    lines = [shlex.split(line)[3:] for line in request.command_line().splitlines()]
    typed = [
        config for line in lines for config in expand([word for word in line if word != "-m"], Presets(), sweeping=True)
    ]
    write("sweeps/mine.yaml", request.yaml)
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
        ("model", "builtin:bert-huge", "Did you mean"),
    ],
)
def test_a_value_that_is_no_plain_data_or_beyond_a_limit_is_refused_at_its_field(read, name, value, message):
    mistakes = read({name: value}).mistakes
    assert list(mistakes) == [name], mistakes
    assert message in str(mistakes), mistakes


@pytest.mark.parametrize(
    ("name", "value", "message"),
    [
        ("model", " ", "Name a model"),
        ("model", "models/net.py:make", "Python files"),
        ("inputs", "private/texts.txt", "a folder that this app may read"),
        ("examples", "private/texts.txt", "no longer has the file"),
        ("hardware", "cpu hydra.run.dir=x", "from the list"),
        ("rate", "${oc.env:HOME}", "Requests a second: interpolations"),
        ("budget", "1 --ship /", "a number above 0"),
        ("budget", "600", "up to 24."),
        ("examples", "?", "still uploading"),
        ("model", "~nobody-has-this-name/model", "a folder that this app may read"),
        ("min_agreement", "0.99", "write 99"),
    ],
)
def test_the_first_screen_refuses_a_value_at_its_field(read_decide, name, value, message):
    request = read_decide({name: value})
    assert list(request.mistakes) == [name]
    assert message in request.mistakes[name]
    assert request.commands == []


def test_a_decide_run_reads_its_kept_examples_and_has_a_budget_within_the_apps_limit(read_decide):
    values = {"model": "ann/net", "examples": "a-handle", "max_p95_ms": "50 ms"}
    assert "no longer in its folder" in read_decide(values, Path("out/run")).mistakes["examples"]
    write("out/run/.examples/texts.txt", "good\nbad\n")
    assert read_decide(values, Path("out/run")).command_line() == (
        "python -m runner decide model=ann/net inputs=out/run/.examples/texts.txt "
        "--min-agreement 99% --max-p95-ms 50 --budget 24m --ship out/run/ship"
    )


@pytest.mark.parametrize(
    ("name", "content", "said"),
    [
        ("a.xlsx", b"", "a.xlsx is empty"),
        ("a.csv", "\ufeff \r\n", "a.csv is empty"),
        ("a.csv", "text,label\n", "a.csv holds no examples"),
        ("a.json", "[]", "a.json holds no examples"),
        ("a.txt", b"\xff\xd8\xff\xe0\0\x10JFIF", "a.txt is a JPG file"),
        ("a.csv", b"%PDF-1.7\n%\xe2\xe3\xcf\xd3\n", "a.csv is a PDF file"),
        ("a.jsonl", b"\x1f\x8b\x08\0", "a.jsonl is a GZ file"),
        ("a.csv", "a,b\n1,2\n", "Call the columns text and label"),
        ("a.csv", "premise,hypothesis,query,doc\na,b,c,d\n", "Call the two that count text and text_pair"),
        ("a.csv", "image\ncat.png\n", "names images or audio"),
    ],
)
def test_a_bad_upload_is_refused_with_its_cause_and_no_option_of_the_command_line(read_decide, name, content, said):
    write(f"out/run/.examples/{name}", content)
    mistake = read_decide({"model": "ann/net", "examples": "a-handle"}, Path("out/run").resolve()).mistakes["examples"]
    assert said in mistake
    assert "columns." not in mistake


NAMED = {"architectures": ["BertForSequenceClassification"], "id2label": {"0": "neg", "1": "pos"}}


@pytest.mark.parametrize(
    ("config", "label", "said"),
    [
        (NAMED, "POS", None),
        (NAMED, "1.0", None),
        (NAMED, "2", "no label '2'"),
        (NAMED | {"problem_type": "regression"}, "3.5", None),
        (NAMED | {"id2label": {"0": "LABEL_0"}}, "3.5", None),
        (NAMED | {"problem_type": "multi_label_classification"}, "neg;pos", None),
        (NAMED | {"problem_type": "multi_label_classification"}, "neg;joy", "no label 'neg;joy'"),
        ({"architectures": ["BertForSequenceClassification"]}, "good", "Its labels are LABEL_0, LABEL_1."),
        ({"architectures": ["BertModel"]}, "good", None),
        ({"architectures": ["ViTForImageClassification"]}, "good", "This model takes images"),
    ],
)
def test_examples_are_refused_only_where_the_models_config_rules_them_out(read_decide, config, label, said):
    write("models/net/config.json", json.dumps(config))
    write("models/net/vocab.txt", "")
    write("models/texts.csv", f"text,label\nfine,{label}\n")
    mistakes = read_decide({"model": "models/net", "inputs": "models/texts.csv"}).mistakes
    assert said in mistakes["inputs"] if said else mistakes == {}


def test_texts_need_a_model_with_a_tokenizer(read, read_decide):
    values = {"inputs": str(write("models/texts.txt", "good\n"))}
    assert "no tokenizer" in read_decide(values | {"model": "models/good"}).mistakes["inputs"]
    assert "cannot read examples" in read(values).mistakes["inputs"]


def test_what_only_the_operator_may_set_has_no_field_and_is_passed_over(read, catalogue):
    keys = ["baseline_python", "trust_remote_code", "output_dir", "cache_dir", "sweep", "push_to", "max_parameters"]
    keys += ["launcher.max_memory", "hardware.slurm.setup", "hydra.run.dir", "env", "backend.server_arguments"]
    keys += [f"backend.{name}" for name in ("url", "command", "api_key_env", "extra_body", "server")]
    assert not {option.key for group in catalogue.groups for option in group.options} & set(keys)
    sent = {"backend": ["endpoint"], "endpoint:backend.url": "http://127.0.0.1:1/v1", "endpoint:backend.command": "id"}
    assert read(sent).commands == read({"backend": ["endpoint"]}).commands
    assert read(dict.fromkeys(keys, "true")).commands == read({}).commands


def test_a_refusal_of_the_whole_config_stands_at_the_field_that_causes_it(read):
    assert list(read({"tag": "a", "check": "false", "seed": "3", "revision": "v1"}).mistakes) == ["revision"]


def test_null_is_taken_where_the_help_offers_it(read):
    assert read({"hardware.threads": "Null"}).values["hardware.threads"] is None
    assert list(read({"scenario.duration": "null"}).mistakes) == ["scenario.duration"]


def test_the_limit_on_the_answers_can_be_lifted_as_the_advice_says(read_decide):
    assert "--min-agreement 0% " in read_decide({"min_agreement": "0"}).command_line()


def test_any_tag_is_refused_or_arrives_as_it_was_typed(read):
    @settings(max_examples=10)
    @given(st.text("a ,'\"\\${}[]=:~-é", min_size=1, max_size=8))
    def check(tag):
        if not (request := read({"tag": tag, "backend": ["pytorch"]})).mistakes:
            [config] = expand(request.commands[0][:-1], Presets(), sweeping=True)
            assert config.tag == tag.strip()

    check()


def test_a_users_preset_appears_and_the_task_is_found_from_the_model(read):
    write("conf/backend/half.yaml", "defaults: [pytorch]\ndtype: bfloat16")
    catalogue = read_catalogue(Presets())
    assert "half" in next(group.presets for group in catalogue.groups if group.title == "Only for pytorch")
    assert read({"model": "models/good"}).mistakes == {}
    tasks = [guess_task(model, Presets()) for model in ("./models/good", "builtin:t5-tiny", "./private/model")]
    assert tasks == ["fill-mask", "text2text-generation", "auto"]


@pytest.mark.slow
def test_a_model_beyond_the_limit_is_unsupported_before_it_is_built(run):
    row = run("model=suite:huggingface-big/tinyllama-1.1b", "max_parameters=1000000").row()
    assert row["status"] == "unsupported"
    assert "has 1,100,048,384 parameters" in row["error"]
