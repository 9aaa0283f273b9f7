"""A shipped folder against the fastest published recipe for its model, in turns, from records to answers.

python benchmarks/specialists_generation.py whisper FOLDER CONVERTED CLIPS
python benchmarks/specialists_generation.py t5 FOLDER CONVERTED TEXTS.txt

FOLDER is what `decide --ship` wrote. CONVERTED is what `ct2-transformers-converter --copy_files tokenizer.json` wrote.
In CLIPS, each WAV file has its transcript beside it. Run it in an environment with faster-whisper, jiwer and the
folder's requirements.txt. A recipe for T5 gets the folder's precision, and so meets its limit on the answers.
"""

import functools
import json
import os
import runpy
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import ctranslate2
import faster_whisper
import jiwer
import soundfile
import tokenizers

CORES = len(os.sched_getaffinity(0))
SHORT_S = 10


def faster_whisper_with(converted, workers):
    """Greedy and in int8. It is told the language, which the folder must detect."""
    model = faster_whisper.WhisperModel(
        converted, "cpu", compute_type="int8", cpu_threads=CORES // workers, num_workers=workers
    )
    pool = ThreadPoolExecutor(workers)

    def transcribe(record):
        segments, _ = model.transcribe(record["audio"], "en", beam_size=1, temperature=0, without_timestamps=True)
        return "".join(segment.text for segment in segments)

    return lambda records: list(pool.map(transcribe, records))


def translator_with(converted, compute_type, workers, batch_size):
    model = ctranslate2.Translator(
        converted, compute_type=compute_type, inter_threads=workers, intra_threads=CORES // workers
    )
    tokenizer = tokenizers.Tokenizer.from_file(f"{converted}/tokenizer.json")

    def translate(records):
        sources = [tokenizer.encode(record["text"]).tokens for record in records]
        results = model.translate_batch(sources, beam_size=1, max_batch_size=batch_size, max_decoding_length=2048)
        return [tokenizer.decode(list(map(tokenizer.token_to_id, result.hypotheses[0]))) for result in results]

    return translate


def in_turns(sides, records, size):
    """Each side's seconds and texts. The order of the sides changes from turn to turn."""
    seconds, texts = dict.fromkeys(sides, 0.0), {name: [] for name in sides}
    for answer in sides.values():
        answer(records[:2])
    for turn, first in enumerate(range(0, len(records), size)):
        for name in list(sides)[:: -1 if turn % 2 else 1]:
            start = time.perf_counter()
            texts[name] += sides[name](records[first : first + size])
            seconds[name] += time.perf_counter() - start
    for name in sides:
        print(f"{name}: {len(records) / seconds[name]:.2f} records a second", flush=True)
    specialist = min((name for name in sides if name != "folder"), key=seconds.get)
    return seconds[specialist] / seconds["folder"], texts["folder"], texts[specialist]


def whisper(folder, converted, clips):
    """Yields whether each target is met, and its figure."""
    files = [file for file in sorted(Path(clips).glob("*.wav")) if soundfile.info(file).duration <= SHORT_S]
    sides = {f"faster-whisper, {count} at a time": faster_whisper_with(converted, count) for count in {1, CORES}}
    speedup, *heard = in_turns({"folder": folder} | sides, [{"audio": str(file)} for file in files], 16)
    plain = jiwer.Compose([jiwer.SubstituteRegexes({r"[-\s]+": " "}), jiwer.ToLowerCase(), jiwer.RemovePunctuation()])
    spoken = plain([file.with_suffix(".txt").read_text() for file in files])
    ours, theirs = (jiwer.wer(spoken, plain(texts)) for texts in heard)
    yield speedup >= 2, f"{len(files)} short clips: {speedup:.2f} times as fast as faster-whisper; at least 2"
    yield ours <= theirs + 0.01, f"word error rate {ours:.1%} against {theirs:.1%}; at most a point more"


def t5(folder, converted, texts, compute_type):
    recipe = functools.partial(translator_with, converted, compute_type)
    settings = {(1, 32), (CORES, 16), (CORES, 32)}
    sides = {f"CTranslate2, {count} of {size} at a time": recipe(count, size) for count, size in sorted(settings)}
    records = [{"text": line} for line in Path(texts).read_text().splitlines()]
    speedup, ours, theirs = in_turns({"folder": folder} | sides, records, 256)
    equal = sum(one.strip() == other.strip() for one, other in zip(ours, theirs, strict=True))
    figure = f"{speedup:.2f} times as fast as CTranslate2 in {compute_type}, with {equal} of {len(records)} texts equal"
    yield speedup >= 0.97, f"{figure}; at least 0.97"


def main():
    kind, shipped, converted, examples = sys.argv[1:]
    predictor = runpy.run_path(f"{shipped}/predict.py")["Predictor"]()

    def folder(records):
        return [answer["text"] for answer in predictor(records)]

    if kind == "whisper":
        targets = list(whisper(folder, converted, examples))
    else:
        is_int8 = json.loads(Path(shipped, "decision.json").read_bytes())["quantization"] == "int8"
        targets = list(t5(folder, converted, examples, "int8" if is_int8 else "float32"))
    for is_met, figure in targets:
        print(f"{'met   ' if is_met else 'MISSED'}  {figure}")
    sys.exit(0 if all(is_met for is_met, _ in targets) else 1)


if __name__ == "__main__":
    main()
