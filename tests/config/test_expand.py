import dataclasses
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from runner.config.expand import expand
from runner.config.naming import job_name
from runner.config.overrides import parse_override
from runner.config.presets import Presets
from runner.config.typed import to_config
from runner.errors import UsageError
from runner.results.collect import JOB_NAME
from runner.schema.root import GROUPS
from tests.support.left_out import needs_extra
from tests.support.running import write


def jobs(*arguments):
    return expand(arguments, Presets(), sweeping=True)


def one(*arguments):
    [config] = expand(arguments, Presets(), sweeping=False)
    return config


def grid(configs):
    return [(config.backend.name, config.scenario.input_shapes.batch_size) for config in configs]


def test_the_defaults_are_the_documented_ones():
    config = one()
    assert config.model == "builtin:bert-small"
    assert config.task == "auto"
    assert config.seed == 42
    assert config.baseline == "pytorch"
    scenario = config.scenario
    assert scenario.warmup_runs == 10
    assert scenario.iterations == 10
    assert scenario.duration == 3
    assert scenario.max_duration == 20
    assert config.hardware.name == "cpu"
    assert config.hardware.isolation == "warn"
    assert config.launcher.timeout == 600


def test_the_default_presets_repeat_the_schemas_defaults():
    config = one()
    bare = to_config(
        {
            group: {key: getattr(getattr(config, group), key) for key in keys}
            for group, keys in {
                "backend": ("name", "runtime"),
                "scenario": ("name", "kind"),
                "launcher": ("name", "kind"),
                "hardware": ("name",),
            }.items()
        }
    )
    assert config == bare


@pytest.mark.slow
@pytest.mark.parametrize(
    ("group", "name"), [(group, name) for group in (*GROUPS, "sweep") for name in Presets().files(group)]
)
def test_every_preset_composes_and_survives_being_stored(group, name):
    needed = ["model=some/model", f"inputs={write('val.txt', 'Good')}"] if name == "pipeline" else []
    for config in jobs(f"{group}={name}", *needed):
        assert (config.sweep if group == "sweep" else getattr(config, group).name) == name
        assert to_config(dataclasses.asdict(config)) == config


def test_values_with_commas_make_a_grid():
    found = jobs("backend=openvino,pytorch", "scenario.input_shapes.batch_size=range(1,3)")
    assert grid(found) == [("openvino", 1), ("openvino", 2), ("pytorch", 1), ("pytorch", 2)]


def test_a_glob_names_presets():
    assert [config.backend.name for config in jobs("backend=glob(o*,exclude=*-*)")] == ["onnxruntime", "openvino"]


def test_a_job_is_alone_only_as_its_own_unchanged_baseline():
    assert one().baseline_backend is None
    assert one("backend=openvino", "baseline=none").baseline_backend is None
    assert one("backend=openvino").baseline_backend["name"] == "pytorch"
    changed = one("backend.dtype=bf16")
    assert changed.backend.dtype == "bfloat16"
    assert changed.baseline_backend["dtype"] == "float32"


def test_a_variant_is_one_changed_key_in_the_users_own_conf():
    write("conf/backend/mine.yaml", "defaults: [pytorch]\ndtype: bfloat16\n")
    config = one("backend=mine")
    assert config.backend.name == "mine"
    assert config.backend.runtime == "pytorch"
    assert config.backend.dtype == "bfloat16"
    assert config.baseline_backend["name"] == "pytorch"


def test_the_users_own_group_applies_to_the_job_but_not_to_its_baseline():
    write("conf/experiment/half.yaml", "# @package _global_\nseed: 7\nbackend: {dtype: bfloat16}")
    config = one("+experiment=half")
    assert config.seed == 7
    assert config.backend.dtype == "bfloat16"
    assert config.baseline_backend["dtype"] == "float32"


def test_another_projects_conf_folder_does_no_harm():
    write("conf/config.yaml", "defaults: [model: big]")
    write("conf/model/big.yaml", "layers: 9")
    assert one("model=builtin:t5-tiny").model == "builtin:t5-tiny"


def test_the_users_preset_replaces_a_built_in_one():
    write("conf/hardware/cpu.yml", "threads: 1\nisolation: off\n")
    assert one().hardware.threads == 1
    assert one().hardware.isolation == "off"


def test_the_hardware_preset_wins_over_the_site_file_and_the_command_line_over_both():
    write("conf/local/site.yaml", "cache_dir: /site\nhardware: {slurm: {partition: a, account: b, time: 1:30:00}}")
    write("conf/hardware/big.yaml", "defaults: [cpu]\nslurm: {partition: big}")
    config = one("hardware=big", "launcher=slurm", "hardware.slurm.account=c")
    slurm = config.hardware.slurm
    assert config.cache_dir == "/site"
    assert slurm.partition == "big"
    assert slurm.account == "c"
    assert slurm.time == "1:30:00"


PRESET = """\
# Mine.
tag: café
scenario:
  iterations: 7
grid:
  backend: [pytorch, openvino]
  scenario.input_shapes.batch_size: [1, 8]
exclude:
  - {backend: openvino, scenario.input_shapes.batch_size: 8}
"""


@pytest.mark.parametrize(
    "saved",
    [PRESET.encode(), PRESET.replace("\n", "\r\n").encode("utf-8-sig"), PRESET.encode("utf-16")],
    ids=["clean", "bom-crlf", "utf-16"],
)
def test_a_sweep_preset_reads_the_same_however_it_was_saved(saved):
    write("sweeps/mine.yaml", saved)
    found = expand(["sweep=mine"], Presets(), sweeping=False)
    assert grid(found) == [("pytorch", 1), ("pytorch", 8), ("openvino", 1)]
    assert {(config.tag, config.scenario.iterations) for config in found} == {("café", 7)}


def test_a_group_preset_with_a_bom_and_crlf_works():
    write("conf/backend/mine.yaml", "# Mine.\r\ndefaults:\r\n  - pytorch\r\ndtype: float16\r\n".encode("utf-8-sig"))
    assert one("backend=mine").backend.dtype == "float16"


def test_the_command_line_wins_over_a_preset():
    write("sweeps/mine.yaml", PRESET)
    found = jobs("sweep=mine", "backend=onnxruntime", "scenario.iterations=9")
    assert grid(found) == [("onnxruntime", 1), ("onnxruntime", 8)]
    assert found[0].scenario.iterations == 9


def test_a_preset_lists_jobs_with_options_that_only_one_backend_has():
    write("sweeps/two.yaml", "jobs:\n- {backend: openvino}\n- {backend: pytorch, backend.torch_compile: true}")
    first, second = jobs("sweep=two")
    assert first.backend.name == "openvino"
    assert second.backend.torch_compile


def test_a_combination_may_be_excluded_for_being_invalid():
    write(
        "sweeps/a.yaml",
        "grid: {backend: [pytorch, openvino], backend.torch_compile: [true]}\nexclude: [{backend: openvino}]",
    )
    assert grid(jobs("sweep=a")) == [("pytorch", 2)]


def test_a_preset_in_hydras_own_style_works():
    text = "# @package _global_\ndefaults:\n- override /hardware: cpu-1core\nhydra:\n  mode: MULTIRUN\n"
    write("sweeps/native.yaml", text + "  sweeper:\n    params:\n      backend: openvino,pytorch\n")
    assert [(c.backend.name, c.hardware.threads) for c in jobs("sweep=native")] == [("openvino", 1), ("pytorch", 1)]


def test_hydras_slurm_launcher_is_ours():
    needs_extra("slurm")
    config = one("hydra/launcher=submitit_slurm", "hydra.launcher.partition=gpu", "hydra.sweep.dir=there")
    assert config.launcher.kind == "slurm"
    assert config.launcher.submitit == {"partition": "gpu"}
    assert config.output_dir == "there"


@pytest.mark.parametrize(
    "text", ["=1+1", "</script>", "a|b(", "007", "1e5", "true", "café au lait", "a,b", "it's", "???"]
)
def test_text_stays_text(text):
    assert one(f"tag={text}").tag == text


def test_interpolation_works_and_is_the_same_in_every_job(monkeypatch):
    monkeypatch.setenv("WHO", "me")
    found = jobs("output_dir=${oc.env:WHO}/${now:%f}", "tag=${backend.name}", "backend=pytorch,openvino")
    assert [config.tag for config in found] == ["pytorch", "openvino"]
    assert found[0].output_dir.startswith("me/")


def test_paths_with_spaces_can_be_swept():
    for name in ("a", "é"):
        write(Path("my models", name, "config.json"), "{}")
    assert [config.model for config in jobs("model=./my models/a,./my models/é")] == ["./my models/a", "./my models/é"]


def test_only_settings_that_can_change_a_result_name_the_job():
    name = job_name(one())
    assert name == job_name(one("verbose=true", "launcher.timeout=5", "output_dir=x", "hardware.threads=-1", "~seed"))
    assert (
        len({name, *(job_name(one(change)) for change in ("seed=1", "tag=a", "hardware.threads=1", "check=false"))})
        == 5
    )


@given(st.text(max_size=30))
@settings(max_examples=25)
def test_any_label_gives_a_safe_folder_name(text):
    config = dataclasses.replace(one(), model=text)
    assert JOB_NAME.fullmatch(name := job_name(config))
    assert name == Path(name).name
    assert name.isascii()
    assert not name.startswith((".", "-"))


@given(
    st.sampled_from(["tag", "model", "seed", "backend", "hardware.cores"]),
    st.text("ab01,'\"[](){}$:= \\*é", max_size=12),
)
def test_any_value_parses_or_is_refused(key, text):
    try:
        assert parse_override(f"{key}={text}", Presets(), sweeping=True).values
    except UsageError as error:
        assert key in str(error)


@pytest.mark.parametrize(
    ("key", "text", "value"),
    [
        ("check", "yes", True),
        ("check", "OFF", False),
        ("check", "0", False),
        ("seed", "'007'", 7),
        ("tolerance", "'.5'", 0.5),
        ("tolerance", "1", 1.0),
    ],
)
def test_a_value_may_be_spelt_as_people_write_it(key, text, value):
    read = getattr(one(f"{key}={text}"), key)
    assert read == value
    assert type(read) is type(value)


@pytest.mark.parametrize(
    ("argument", "said"),
    [
        ("seed=true", "seed=true: give a whole number"),
        ("seed=null", "seed=null: give a whole number"),
        ("tolerance=nan", "tolerance=NaN: give a number"),
        ("check=2", "check=2: give true or false"),
        ("hardware.slurm.setup=ls", "give a list such as"),
        ("hardware.slurm.setup=[ls,true]", "an item has the wrong type"),
    ],
)
def test_a_value_of_the_wrong_type_is_refused(argument, said):
    with pytest.raises(UsageError, match=said):
        one(argument)


def test_a_backend_says_which_of_its_options_stay_as_typed():
    [config] = jobs("backend=endpoint", "backend.command=serve {port} --gpus 0,1", "backend.served_model=007")
    assert config.backend.command == "serve {port} --gpus 0,1"
    assert config.backend.served_model == "007"
