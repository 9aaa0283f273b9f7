"""A runtime that waits, fails or dies on cue. Files in its folder's parent say where it is, and let it go on."""

import os
import time

import numpy as np

WORDS = ["[PAD]", "[UNK]", "wait", "fail", "die", "endless", *(f"w{number}" for number in range(200))]


class Cued:
    honours = ()
    callers = 2

    def __init__(self, folder, settings):
        self._place = folder.parent
        if (self._place / "broken").exists():
            raise OSError("no weights")

    def run(self, inputs):
        """Each row's embedding is the sum of its tokens, the size of its batch, and this process's id."""
        ids = inputs["input_ids"]
        self._obey({WORDS[token] for token in ids.ravel()})
        is_check = ids.sum() == WORDS.index("w0")
        return [np.array([[row.sum(), len(ids), 0 if is_check else os.getpid()] for row in ids], np.float32)]

    def generate(self, prompt, rules, output):
        """It repeats its prompt."""
        tokens = prompt["input_ids"][0].tolist()
        for token in tokens:
            self._obey({WORDS[token]})
            if not output.add(token):
                return
        while WORDS[tokens[-1]] == "endless" and output.add(tokens[-1]):
            time.sleep(0.02)
        output.add(0)

    def likeliest(self, prompt):
        return {1: 0.0}

    def _obey(self, words):
        with (self._place / "seen").open("a") as seen:
            print(*words, file=seen)
        while "wait" in words and not (self._place / "go").exists():
            time.sleep(0.01)
        if "fail" in words:
            raise RuntimeError("it cannot take " + " ".join(words))
        if "die" in words:
            os._exit(7)
