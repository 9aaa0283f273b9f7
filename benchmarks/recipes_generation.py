"""The published recipes for models that generate. Each function takes the recipe's name and the model's."""

import atexit
import contextlib
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

# A small chat model may never end, so the folder and the recipes stop here.
NEW_TOKENS = 64
_CORES, _SLOTS = 2, 32


def faster_whisper(recipe, name):
    """Greedy, and told the language, which the folder must detect."""
    from faster_whisper import WhisperModel

    compute_type, workers = recipe.split("-")[-2:]
    threads = {"cpu_threads": _CORES // int(workers), "num_workers": int(workers)}
    model, pool = (
        WhisperModel("converted", "cpu", compute_type=compute_type, **threads),
        ThreadPoolExecutor(int(workers)),
    )

    def transcribe(record):
        segments, _ = model.transcribe(record["audio"], "en", beam_size=1, temperature=0, without_timestamps=True)
        return {"text": "".join(segment.text for segment in segments)}

    return lambda records, size: list(pool.map(transcribe, records))


def ctranslate2(recipe, name):
    import tokenizers
    from ctranslate2 import Translator

    compute_type, workers = recipe.split("-")[-2:]
    threads = {"inter_threads": int(workers), "intra_threads": _CORES // int(workers)}
    model = Translator("converted", compute_type=compute_type, **threads)
    tokenizer = tokenizers.Tokenizer.from_file("converted/tokenizer.json")

    def translate(records, size):
        sources = [tokenizer.encode(record["text"]).tokens for record in records]
        results = model.translate_batch(sources, beam_size=1, max_batch_size=size, max_decoding_length=2048)
        return [{"text": tokenizer.decode(list(map(tokenizer.token_to_id, one.hypotheses[0])))} for one in results]

    return translate


def llamacpp(recipe, name):
    """llama-server from the PATH. The batch size is the requests that are open at once."""
    import httpx
    import transformers

    kind, tokenizer = recipe.partition("-")[2], transformers.AutoTokenizer.from_pretrained(name)
    subprocess.run(["llama-quantize", "converted.gguf", f"{kind}.gguf", kind], check=True)
    Path(socket := f"{kind}.sock").unlink(missing_ok=True)
    sizes = ["--threads", str(_CORES), "--parallel", str(_SLOTS), "--ctx-size", str(_SLOTS * 512)]
    server = subprocess.Popen(["llama-server", "--offline", "--model", f"{kind}.gguf", "--host", socket, *sizes])
    atexit.register(server.kill)
    client = httpx.Client(transport=httpx.HTTPTransport(uds=socket), base_url="http://llama-server", timeout=None)
    while server.poll() is None:
        with contextlib.suppress(httpx.TransportError):
            if client.get("health").is_success:
                break
        time.sleep(0.1)

    def chat(record):
        prompt = tokenizer.apply_chat_template(record["messages"], add_generation_prompt=True)["input_ids"]
        # The same chats are sent in each turn, so its prompt cache would hold them whole.
        body = {"prompt": prompt, "n_predict": NEW_TOKENS, "samplers": ["top_k"], "top_k": 1, "cache_prompt": False}
        return {"text": client.post("completion", json=body).json()["content"]}

    def answer(records, size):
        with ThreadPoolExecutor(size) as pool:
            return list(pool.map(chat, records))

    return answer


RECIPES = {"fasterwhisper": faster_whisper, "ctranslate2": ctranslate2, "llamacpp": llamacpp}
