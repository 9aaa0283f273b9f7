"""Real examples for each task. Each function writes them into the current folder, and returns their path.

The pictures and the speech are Debian's packages, which `apt-get download` fetches.
"""

import gzip
import json
import random
import re
import shutil
import subprocess
from pathlib import Path

import soundfile
from PIL import Image

EXAMPLES = Path(__file__).resolve().parents[1] / "examples"
_REQUESTS = ("Summarise this in one sentence:", "Correct any spelling mistakes in this text:", "What is this about?")


def reviews():
    return EXAMPLES / "reviews.csv"


def passages():
    return EXAMPLES / "passages.txt"


def some_passages():
    return _lines({"text": text} for text in _shuffled_passages()[:600])


def searches():
    """The first words of a paragraph are a query, for the rest of it and for two other paragraphs."""
    texts, chance, pairs = _shuffled_passages(), random.Random(0), []
    for words in [text.split() for text in texts if len(text.split()) > 20][:600]:
        found = [" ".join(words[8:]), *chance.sample(texts, 2)]
        pairs += [{"text": " ".join(words[:8]), "text_pair": passage} for passage in found]
    return _lines(pairs)


def translations(part=0):
    sentences = [text.partition(". ")[0] for text in _shuffled_passages()]
    short = [sentence for sentence in sentences if 20 < len(sentence) < 200][part::2]
    chosen = short[: 256 if part else 128]
    return _lines({"text": f"translate English to German: {sentence}"} for sentence in chosen)


def chats(part=0):
    texts = [text for text in _shuffled_passages() if 150 < len(text) < 600][part::2]
    asked = (
        f"{_REQUESTS[number % len(_REQUESTS)]}\n\n{text}" for number, text in enumerate(texts[: 32 if part else 16])
    )
    return _lines({"messages": [{"role": "user", "content": content}]} for content in asked)


def pictures():
    """400 of Tux Paint's stamps, most of them photographs of one thing, on white."""
    (folder := Path("pictures")).mkdir(exist_ok=True)
    stamps = [file for file in sorted(_debian("tuxpaint-stamps-default").rglob("*.png")) if "symbols" not in file.parts]
    for number, file in enumerate(random.Random(0).sample(stamps, 400)):
        stamp = Image.open(file).convert("RGBA")
        on_white = Image.alpha_composite(Image.new("RGBA", stamp.size, "white"), stamp)
        on_white.convert("RGB").save(folder / f"{number}.jpg")
    return folder


def speech(part=0):
    """Asterisk's prompts of five words or more, and of up to 10 s. Recorded by Allison Smith, CC BY-SA 3.0."""
    sounds = next(_debian("asterisk-core-sounds-en-wav").rglob("sounds/en*"))
    transcripts = next(_debian("asterisk-core-sounds-en").rglob("core-sounds-en.txt.gz"))
    clips = []
    for line in gzip.decompress(transcripts.read_bytes()).decode(errors="replace").splitlines():
        name, _, text = line.partition(": ")
        is_speech = len(text.split()) >= 5 and not re.search(r"[\[(<]", text)
        if is_speech and (file := sounds / f"{name}.wav").exists() and soundfile.info(file).duration <= 10:
            clips.append((file, text))
    (folder := Path(f"speech-{part}")).mkdir(exist_ok=True)
    for number, (file, text) in enumerate(clips[part::2]):
        Path(shutil.copy(file, folder / f"{number}.wav")).with_suffix(".txt").write_text(text)
    return folder


def _shuffled_passages():
    texts = passages().read_text("utf-8").splitlines()
    return random.Random(0).sample(texts, len(texts))


def _lines(records):
    (file := Path("examples.jsonl")).write_text("".join(f"{json.dumps(record)}\n" for record in records))
    return file


def _debian(package):
    if not Path(package).exists():
        subprocess.run(["apt-get", "download", "-qq", package], check=True, stderr=subprocess.DEVNULL)
        subprocess.run(["dpkg-deb", "--extract", next(Path().glob(f"{package}_*.deb")), package], check=True)
    return Path(package)
