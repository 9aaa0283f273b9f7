"""Does reading examples take time in proportion to their number, and little memory?"""

import subprocess
import sys
from pathlib import Path

import pandas
from common import Targets, scratch

# All that the parent does with a file, in a process of its own. The libraries are imported before the clock starts.
PARENT = """
import sys, time
from pathlib import Path
import openpyxl, pandas, pyarrow.parquet
import runner.cli.run
from runner.codec import encode
from runner.models.data.sampling import sample_examples
from runner.models.data.survey import examples_fingerprint
from runner.machine.memory import peak_bytes
from runner.schema.examples import Columns

path, start = Path(sys.argv[1]), time.process_time()
examples_fingerprint(path, Columns())
count = sum(bool(encode(example)) for example in sample_examples(path, Columns(), None, 0, Path()))
print(count, time.process_time() - start, peak_bytes() / 2**20)
"""
WRITERS = {
    "csv": lambda frame, file: frame.to_csv(file, index=False),
    "jsonl": lambda frame, file: frame.to_json(file, orient="records", lines=True),
    "parquet": lambda frame, file: frame.to_parquet(file),
    "xlsx": lambda frame, file: frame.to_excel(file, index=False),
}


def read(kind, count):
    texts = [f'Review {number}: the plot is "thin", but the cast is good. ' * 4 for number in range(count)]
    WRITERS[kind](pandas.DataFrame({"text": texts, "label": 1}), file := Path(f"{count}.{kind}"))
    found, seconds, mib = map(float, subprocess.check_output([sys.executable, "-c", PARENT, file]).split())
    assert found == count
    return seconds, mib


targets = Targets()
with scratch():
    for kind in WRITERS:
        (few, _), (many, mib) = read(kind, 10_000), read(kind, 100_000)
        figures = f"100,000 take {many:.1f} s, {many / few:.1f}× as long as 10,000, and {mib:.0f} MiB"
        targets.judge(many <= 12 * few and mib < 500, f"{kind}: {figures}; targets 12× and 500 MiB")
targets.exit()
