"""Is the folder of `decide` faster than the fastest published recipe that keeps the same limit on the answers?

python benchmarks/specialists.py WORK [NAME...]

Each `decide` starts from an empty cache. WORK keeps each model's folder and figures, so a second run measures only what
is missing. The folders, and some recipes, run in environments that uv installs. llama-server must be built on this
machine. A recipe need only measure 99% on the examples, where the folder must prove it.
"""

import contextlib
import json
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import jiwer
import real_data
from common import DISTILBERT, MINILM, SMOLLM, Targets, decide

from runner.models.checks.cases import Cases
from runner.models.checks.quality import make_judge
from runner.schema.examples import Grading

SCRIPT = Path(__file__).resolve().with_name("recipes.py")
FOR_ENCODERS = ("torch", "onnx-O3", "onnx-int8", "openvino", "openvino-weights", "openvino-static")
# optimum-onnx cannot be installed beside optimum-intel 2.
ENVIRONMENTS = {"onnx": ["sentence-transformers[onnx]", "pillow"], "fasterwhisper": ["faster-whisper"]}
BATCH_TOKENS = (256, 512, 1024, 2048)
TURNS = 5


@dataclass(frozen=True)
class Task:
    model: str
    kind: str
    examples: Callable
    # The records of one turn, and those on which a recipe's batch size is chosen.
    timed: int
    tuned: int
    # For a model that generates, the first gives the right texts.
    recipes: tuple = FOR_ENCODERS
    sizes: tuple = (4, 8, 16, 32, 64)
    limit: tuple = ()

    @property
    def generates(self):
        return self.recipes is not FOR_ENCODERS


WHISPERS = ("fasterwhisper-int8-2", "fasterwhisper-int8-1")
TRANSLATORS = ("ctranslate2-float32-2", "ctranslate2-float32-1", "ctranslate2-int8-2")
LLAMAS = ("llamacpp-F32", "llamacpp-BF16", "llamacpp-F16", "llamacpp-Q8_0")
TASKS = {
    "classifier": Task(DISTILBERT, "label", real_data.reviews, 512, 128),
    "embedder": Task(MINILM, "embedding", real_data.passages, 256, 128),
    "reranker": Task("cross-encoder/ms-marco-MiniLM-L6-v2", "score", real_data.searches, 256, 128),
    "entities": Task("dslim/bert-base-NER", "entities", real_data.some_passages, 128, 32, sizes=(2, 4, 8, 16)),
    "pictures": Task("google/vit-base-patch16-224", "image", real_data.pictures, 32, 8, sizes=(1, 4, 8)),
    # So few clips cannot prove one point, which is then measured on others.
    "speech": Task(
        "openai/whisper-base", "speech", real_data.speech, 8, 8, WHISPERS, (1,), ("--max-accuracy-drop", "0.05")
    ),
    "translator": Task("google-t5/t5-small", "translation", real_data.translations, 128, 128, TRANSLATORS, (32, 64)),
    "chat": Task(SMOLLM, "chat", real_data.chats, 32, 32, LLAMAS, (32,)),
}


class Side:
    def __init__(self, python, *arguments):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        self.log = Path(f"{arguments[0]}.log")
        with self.log.open("w") as log:
            self.process = subprocess.Popen([python, SCRIPT, *arguments, "calibration.json"], stderr=log, **pipes)
        self.size = 0

    def answer(self, records, size=None):
        """The seconds, and the answers."""
        print(json.dumps([records, size or self.size], default=str), file=self.process.stdin, flush=True)
        reply = self.process.stdout.readline()
        assert reply, self.log.read_text()[-3000:]
        return json.loads(reply)

    def tune(self, records, sizes):
        """Returns the records a second at its best batch size."""
        rates = {}
        for size in sizes:
            seconds, self.answers = self.answer(records, size)
            rates[size] = len(records) / seconds
            if rates[size] < 0.9 * max(rates.values()):
                break
        self.size = max(rates, key=rates.get)
        return rates[self.size]

    def close(self):
        self.process.communicate()


def environment(folder, *requirements):
    uv, python = [sys.executable, "-m", "uv", "-q"], Path(folder, "bin/python").absolute()
    if not python.exists():
        subprocess.run([*uv, "venv", "--python", sys.executable, folder], check=True)
    subprocess.run([*uv, "pip", "install", "--python", python, *requirements], check=True)
    return python


def python_for(recipe):
    name = recipe.partition("-")[0]
    return environment(f"../{name}", *ENVIRONMENTS[name]) if name in ENVIRONMENTS else sys.executable


def convert(task):
    """For the recipes of a model that generates."""
    if task.kind == "chat":
        import transformers

        from runner.backends.llamacpp.convert import convert as write_gguf

        model = transformers.AutoModelForCausalLM.from_pretrained(task.model, dtype="float32")
        write_gguf(model, transformers.AutoTokenizer.from_pretrained(task.model), Path("converted.gguf"))
    else:
        program = Path(sys.executable).with_name("ct2-transformers-converter")
        files = ["--output_dir", "converted", "--force", "--copy_files", "tokenizer.json"]
        subprocess.run([program, "--model", task.model, *files], check=True, capture_output=True)


def checked_cases():
    """The examples on which `decide` checked its winner, with the library's answers."""
    return Cases(max(Path("cache").rglob("answers.jsonl"), key=lambda file: file.stat().st_size).parent)


def records_of(task):
    """A model that generates is timed on examples that `decide` has not seen."""
    if not task.generates:
        return list(checked_cases().records())
    if (path := task.examples(1)).is_dir():
        return [{"audio": str(file)} for file in sorted(path.glob("*.wav"))]
    return [json.loads(line) for line in path.read_text().splitlines()]


def agreement(task, side, exact, records):
    if task.kind == "speech":  # Its word error rate is compared in the end.
        return 1.0
    if task.generates:
        return statistics.mean(ours == theirs for ours, theirs in zip(side.answers, exact.answers, strict=True))
    if "score" in side.answers[0]:
        errors = (
            abs(ours["score"] - theirs["score"]) for ours, theirs in zip(side.answers, exact.answers, strict=True)
        )
        if max(errors) < 1e-4:  # It computes the same numbers.
            return 1.0
    cases = checked_cases()
    judge = make_judge(Grading("", decoder=cases.settings.decoder), cases)
    # Pictures are slow, so they go in parts, until too many have changed.
    step, rights = 32 if task.kind == "image" else len(records), zip(cases, cases.right_answers(), strict=False)
    for first in range(0, len(records), step):
        for made, (case, right) in zip(side.answer(records[first : first + step])[1], rights, strict=False):
            judge.add(case, right, made)
        if (1 - judge.scores()["agreement"]) * (first + step) > 0.01 * len(records):
            break
    return judge.scores()["agreement"]


def word_error_rate(answers, records):
    plain = jiwer.Compose([jiwer.SubstituteRegexes({r"[-\s]+": " "}), jiwer.ToLowerCase(), jiwer.RemovePunctuation()])
    spoken = [Path(record["audio"]).with_suffix(".txt").read_text() for record in records]
    return jiwer.wer(plain(spoken), plain([answer["text"] for answer in answers]))


def specialists(task, sides, records):
    """The first timings are rough, so each recipe that is near the fastest good one takes part in the turns."""
    for side in sides.values():
        side.answer(records[:2], 2)
    rates = {recipe: side.tune(records[: task.tuned], task.sizes) for recipe, side in sides.items()}
    print({recipe: f"{rate:.3g} a second in batches of {sides[recipe].size}" for recipe, rate in rates.items()})
    good = {}
    for recipe in sorted(rates, key=rates.get, reverse=True):
        if rates[recipe] > 0.85 * max((rates[name] for name in good), default=0):
            kept = agreement(task, sides[recipe], sides[task.recipes[0]], records)
            print(f"{recipe} keeps {kept:.2%}", flush=True)
            if kept >= 0.99:
                good[recipe] = sides[recipe]
    return good


def in_turns(calls, groups):
    """Each one's seconds in each turn, and all its answers. The order changes from turn to turn."""
    seconds, answers = {name: [] for name in calls}, {name: [] for name in calls}
    for turn, group in enumerate(groups):
        for name in list(calls)[:: -1 if turn % 2 else 1]:
            taken, found = calls[name](group)
            seconds[name].append(taken)
            answers[name] += found
    return seconds, answers


def compare(task):
    records = records_of(task)
    Path("calibration.json").write_text(json.dumps(records[-128:], default=str))
    if task.generates:
        convert(task)
    with contextlib.ExitStack() as stack:

        def start(python, *arguments):
            return stack.enter_context(contextlib.closing(Side(python, *arguments)))

        folder = start(environment("folder", "-r", "ship/requirements.txt"), "folder", task.kind, "ship")
        sides = {recipe: start(python_for(recipe), recipe, task.kind, task.model) for recipe in task.recipes}
        calls = {recipe: side.answer for recipe, side in specialists(task, sides, records).items()}
        groups = [records[: task.timed]] * (3 if task.generates else TURNS)
        if task.kind == "speech":
            groups = [records[turn * task.timed :][: task.timed] for turn in range(TURNS)]
        folder.answer(groups[0][: 2 if task.generates else None])
        seconds, answers = in_turns(calls | {"folder": folder.answer}, groups)
        ours = seconds.pop("folder")
        leads = {name: sorted(a / b for a, b in zip(theirs, ours, strict=True)) for name, theirs in seconds.items()}
        best = min(leads, key=lambda name: statistics.median(leads[name]))
        found = {"rate": task.timed / statistics.median(ours), "specialist": best, "leads": leads[best]}
        if task.kind == "speech":
            heard = [record for group in groups for record in group]
            found["error_rates"] = [word_error_rate(answers[name], heard) for name in ("folder", best)]
        elif not task.generates and task.kind != "image":
            found["regret"] = regret(folder, groups)
    return found


def arithmetic(task, rate):
    """The operations that the folder's answers stand for in a second, and the CPU's peak."""
    from arithmetic import operations_of_a_record, peak_operations

    return rate * operations_of_a_record(task.model, task.kind, records_of(task)[: task.timed]), peak_operations()


def regret(folder, groups):
    """How much faster the folder would be with the best budget of tokens."""
    calls = {size: lambda group, size=size: folder.answer(group, size) for size in (None, *BATCH_TOKENS)}
    in_turns(calls, groups[:1])  # Each new shape compiles a kernel.
    # After three turns, one setting can still seem a tenth faster than itself.
    seconds = in_turns(calls, groups * 2)[0]
    gains = {
        size: statistics.median(a / b for a, b in zip(seconds[None], seconds[size], strict=True)) for size in calls
    }
    print({size: round(gain, 2) for size, gain in gains.items()})
    return max(gains.values())


def remembered(name, find):
    if not (file := Path(f"{name}.json")).exists():
        file.write_text(json.dumps(find()))
    return json.loads(file.read_text())


def minutes_to_decide(task):
    examples, start = task.examples(), time.monotonic()
    decide(f"model={task.model}", f"inputs={examples}", *task.limit, "--ship", "ship")
    return (time.monotonic() - start) / 60


def judge(task, minutes, found, targets):
    most, least = 3 if task.model == DISTILBERT else 8, 2 if task.kind == "speech" else 0.97
    leads, lead = found["leads"], statistics.median(found["leads"])
    figure = f"{found['rate']:.3g} a second, {lead:.2f} ({leads[0]:.2f} to {leads[-1]:.2f}) times {found['specialist']}"
    targets.judge(minutes <= most, f"{task.model}: decide takes {minutes:.1f} minutes; at most {most}")
    targets.judge(lead >= least, f"{task.model}: {figure}; at least {least}")
    if "regret" in found:
        targets.judge(
            found["regret"] <= 1.05, f"its best budget of tokens is {found['regret']:.2f} times as fast; 1.05"
        )
    if "error_rates" in found:
        ours, theirs = found["error_rates"]
        targets.judge(ours <= theirs + 0.01, f"word error rate {ours:.1%} against {theirs:.1%}; at most a point more")
    return lead


def main():
    work, targets, leads = Path(sys.argv[1]), Targets(), []
    for name in sys.argv[2:] or TASKS:
        (work / name).mkdir(parents=True, exist_ok=True)
        with contextlib.chdir(work / name):
            task = TASKS[name]
            minutes = remembered("minutes", partial(minutes_to_decide, task))
            found = remembered("figures", partial(compare, task))
            leads.append(judge(task, minutes, found, targets))
            if task.kind != "speech":  # A fitted window does less arithmetic than the library.
                done, peak = remembered("arithmetic", partial(arithmetic, task, found["rate"]))
                print(f"That is {done / 1e9:.0f} GFLOP/s, {done / peak:.0%} of this CPU's peak in float32.")
    mean = statistics.geometric_mean(leads)
    targets.judge(mean >= 1.3, f"the geometric mean is {mean:.2f}; at least 1.3, with a goal of 1.5")
    targets.exit()


if __name__ == "__main__":
    main()
