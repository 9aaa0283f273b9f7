"""A shipped folder in use: files of records, bad input, damage, and other CPUs."""

import json
import shutil
import subprocess
import sys
import tracemalloc
from pathlib import Path

import pytest

from runner.machine.instructions import has_vnni
from runner.pipeline import self_check
from tests.support.folders import as_lines, predict, save_wordpieces
from tests.support.running import write
from tests.support.tiny import build, sentences

pytestmark = pytest.mark.slow
needs_qemu = pytest.mark.skipif(not shutil.which("qemu-x86_64"), reason="needs qemu-x86_64 on the PATH")
RECORDS = [{"text": text} for text in dict.fromkeys(sentences(40))]


@pytest.fixture
def model():
    build("bert", "ForSequenceClassification", num_labels=3).save_pretrained("m")
    return save_wordpieces("./m")


def test_a_bad_line_is_named_and_the_others_keep_their_answers_and_their_order(ship, model):
    predictor = ship(model, "onnxruntime", records=RECORDS)
    bad = {
        '{"text": "a': "not JSON",
        '{"text": null}': "text is null",
        '"a bare string"': "not a JSON object",
        '{"text": "a", "id": 7}': "no use for id",
        '{"text": "a", "role": "query"}': "no use for role",
        '{"messages": []}': "no use for messages",
        '{"text": "\\ud83d"}': "half of a character",
        "{}": "has no text",
    }
    lines = [line for pair in zip(map(json.dumps, RECORDS), bad, strict=False) for line in pair]
    done = predict("ship", "--jsonl", write("mixed.jsonl", "\ufeff" + "\r\n".join(lines) + "\r\n\r\n"))
    assert done.returncode == 1
    assert [answer["score"] for answer in done.answers[::2]] == pytest.approx(
        [one["score"] for one in predictor(RECORDS[:8])]
    )
    for number, (answer, cause) in enumerate(zip(done.answers[1::2], bad.values(), strict=True), 1):
        assert answer["error"].startswith(f"Line {2 * number}: ")
        assert cause in answer["error"]
        assert answer["error"] in done.stderr

    paired = predict(
        "ship", "--jsonl", "-", "--pair", "is dull", input='{"text": "a"}\n{"text": "a", "text_pair": "b"}'
    )
    assert paired.answers[0] == next(predictor([{"text": "a", "text_pair": "is dull"}]))
    assert "--pair gives another" in paired.answers[1]["error"]
    for arguments, said in [
        (["a", "--temperature", "1"], "for a model that generates"),
        (["--jsonl", "absent"], "No such file"),
    ]:
        refused = predict("ship", *arguments)
        assert refused.returncode == 1
        assert said in refused.stderr
        assert refused.stdout == ""
    with pytest.raises(ValueError, match="Record 2: its text is null"):
        list(predictor([RECORDS[0], {"text": None}]))

    # A program may wait for each answer before it sends the next line, although a batch holds three.
    command = [sys.executable, "ship/predict.py", "--jsonl", "-"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, bufsize=1) as process:
        for record in RECORDS[:2]:
            process.stdin.write(as_lines([record]))
            assert json.loads(process.stdout.readline()) == next(predictor([record]))
    assert process.returncode == 0

    def peak(count):
        tracemalloc.start()
        # Bad records never fill the batch that the last good one waits in.
        answered = sum(1 for _ in predictor.answers(RECORDS[0] if n % 9000 < 301 else {} for n in range(count)))
        return answered, tracemalloc.get_traced_memory()[1], tracemalloc.stop()

    (_, few, _), (count, many, _) = peak(2000), peak(20_000)
    assert count == 20_000
    assert many < 1.5 * few


def test_a_folder_that_would_answer_otherwise_refuses_to_answer(ship, model, monkeypatch):
    ship(model, "onnxruntime", records=RECORDS)
    assert predict("ship", "--check").stdout.startswith("OK")
    assert RECORDS[0]["text"] not in "".join(file.read_text(errors="ignore") for file in Path("ship").glob("*.*"))

    def flip_one_bit(file):
        content = bytearray(file.read_bytes())
        content[len(content) // 2] ^= 1
        file.write_bytes(content)

    def read_otherwise(file):
        """As another version of a library might, with every file whole."""
        write(file, file.read_text().replace("found.ids, found.type_ids", "found.ids[::-1], found.type_ids"))
        write(file.parents[1] / "requirements.txt", "tokenizers==0.1\n")

    damages = [
        ("model.onnx.data", flip_one_bit, "model.onnx.data was damaged"),
        ("tokenizer.json", Path.unlink, "tokenizer.json is missing"),
        ("labels.json", lambda file: write(file, file.read_text().replace("_0", "_9")), "labels.json was damaged"),
        ("check.json", lambda file: write(file, "{"), "cannot be loaded"),
        ("pipeline/tokens.py", read_otherwise, "and was 0.1. Run: pip install"),
    ]
    for number, (name, damage, said) in enumerate(damages):
        folder = Path(shutil.copytree("ship", f"copy {number}", ignore=shutil.ignore_patterns("__pycache__")))
        damage(folder / name)
        for arguments in (["--check"], ["a fine film"]):
            done = predict(folder, *arguments)
            assert done.returncode == 1, done.stderr
            assert done.stdout == "", done.stderr
            assert said in done.stderr, done.stderr

    # Loading leaves out the largest files of a huge model, and --check does not.
    monkeypatch.setattr(self_check, "_QUICK_BYTES", 100)
    expected = self_check.Expected.load(damaged := Path("copy 0"))
    self_check.check_files(damaged, expected, thorough=False)
    with pytest.raises(RuntimeError, match="damaged"):
        self_check.check_files(damaged, expected, thorough=True)


def test_one_program_uses_two_folders_and_has_a_pipeline_of_its_own(ship, model):
    ship(model, "onnxruntime", folder="first")
    ship(model, "openvino", folder="second")
    write("pipeline.py", "MINE = 1")
    program = """
import sys
sys.modules.update(torch=None, runner=None, transformers=None)
import pipeline
from first.predict import Predictor as First
from second.predict import Predictor as Second
one, other = (next(kind()([{"text": "a film"}])) for kind in (First, Second))
assert pipeline.MINE and abs(one["score"] - other["score"]) < 1e-5 and "openvino" in sys.modules
"""
    subprocess.run([sys.executable, "-c", program], check=True)


def emulating(cpu):
    """A host may pin OpenBLAS to its own CPU's kernels, which the emulated one cannot run."""
    return ["env", "-u", "OPENBLAS_CORETYPE", "qemu-x86_64", "-cpu", cpu]


def wide_model():
    """Wide enough that int8's sums are long."""
    build(
        "bert", "ForSequenceClassification", hidden_size=128, intermediate_size=512, initializer_range=0.05
    ).save_pretrained("m")
    return save_wordpieces("./m")


@needs_qemu
@pytest.mark.parametrize(
    ("quantization", "older"),
    [
        # Below AVX2, oneDNN's switch leaves OpenVINO's kernels at odds with each other, so QEMU stands in.
        ("int8", {"before": emulating("Nehalem")}),
        ("int8-static", {"env": {"ONEDNN_MAX_CPU_ISA": "AVX2"}}),
    ],
)
def test_openvino_int8_holds_on_older_instruction_sets(ship, quantization, older):
    import openvino

    predictor = ship(wide_model(), "openvino", f"backend.quantization={quantization}", records=RECORDS)
    expected = [answer["score"] for answer in predictor(RECORDS)]
    done = predict("ship", *(record["text"] for record in RECORDS[:6]), **older)
    assert [answer["score"] for answer in done.answers] == pytest.approx(expected[:6], abs=0.01), done.stderr
    pinned = json.loads(Path("ship/settings.json").read_text())["runtime"]["options"]["properties"]
    assert {"INFERENCE_PRECISION_HINT", "KV_CACHE_PRECISION", "DYNAMIC_QUANTIZATION_GROUP_SIZE"} <= pinned.keys()
    if quantization == "int8-static":
        graph = openvino.Core().read_model("ship/model.xml")
        products = (node.input_value(1).get_node() for node in graph.get_ops() if node.get_type_name() == "MatMul")
        stored = [weight for weight in map(constant_before, products) if weight is not None and weight.dtype == "int8"]
        assert (max(abs(weight.astype(int)).max() for weight in stored) > 64) == has_vnni()
        # Attention multiplies two activations, which have eight bits each. In int8, AVX2 would clip their sums.
        kernels = openvino.Core().compile_model(graph, "CPU").get_runtime_model().get_ops()
        in_int8 = {k.get_rt_info()["layerType"].astype(str) for k in kernels if takes_int8(k)}
        assert "FullyConnected" in in_int8
        assert "MatMul" not in in_int8


def takes_int8(kernel):
    return kernel.get_input_size() > 0 and kernel.get_input_element_type(0).get_type_name() in ("i8", "u8")


def constant_before(node):
    while node.get_type_name() in ("Multiply", "Convert"):
        node = node.input_value(0).get_node()
    return node.data if node.get_type_name() == "Constant" else None


@needs_qemu
def test_onnx_runtime_int8_holds_on_other_cpus_and_int8_that_overflows_is_refused(ship):
    """Nehalem sums int8 products in 32 bits, as VNNI does. Haswell sums them in 16."""

    def on(cpu, folder, *arguments):
        return predict(folder, *arguments, before=emulating(cpu))

    # Weights that are all large make its sums overflow, as the outliers of a trained model do.
    model = build("bert", "ForSequenceClassification", hidden_size=64, num_hidden_layers=1)
    model.classifier.weight.data = model.classifier.weight.data.sign()
    model.save_pretrained("m")
    job = (save_wordpieces("./m"), "onnxruntime", "backend.quantization=int8", "tolerance=10")
    expected = [answer["score"] for answer in ship(*job)(RECORDS[:6])]
    ship(*job, "backend.auto_quantization=avx512_vnni", folder="eight bits")
    refusals = []
    for cpu in ("Nehalem", "Haswell"):
        done = on(cpu, "ship", *(record["text"] for record in RECORDS[:6]))
        assert [answer["score"] for answer in done.answers] == pytest.approx(expected, abs=0.02), done.stderr
        refusals.append("answers otherwise here" in on(cpu, "eight bits", "--check").stderr)
    assert sorted(refusals) == [False, True]


def test_a_model_whose_head_is_random_is_not_shipped(decide_one):
    build("bert", "").save_pretrained("m")
    result = decide_one(save_wordpieces("./m"), "pytorch", "task=text-classification")
    assert result.code == 1
    assert "its answers would be random" in result.err
    assert not Path("ship").exists()
