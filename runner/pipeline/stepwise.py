"""The base of a runtime that generates by running one step of a decoder at a time."""

import functools
from collections.abc import Collection

from runner.pipeline import next_token
from runner.pipeline.generation import Output, Rules, start_of
from runner.pipeline.records import DECODER_START, Arrays
from runner.pipeline.search import Steps, search
from runner.pipeline.whisper import hear_stepwise, transcribe


class Stepwise(Steps):
    honours: Collection[str] = (*next_token.HONOURED, "num_beams")

    def generate(self, prompt: Arrays, rules: Rules, output: Output) -> None:
        if rules.whisper:
            transcribe(functools.partial(hear_stepwise, self, rules), prompt["input_features"], rules, output)
            return
        for token in search(self, _source(prompt), start_of(prompt)[0].tolist(), rules):
            if not output.add(token):
                return

    def likeliest(self, prompt: Arrays) -> dict[int, float]:
        self.begin(_source(prompt), 1)
        return next_token.likeliest_of(self.next_logits(start_of(prompt).tolist(), is_first=True)[0])


def _source(prompt: Arrays) -> Arrays:
    return {name: array for name, array in prompt.items() if name != DECODER_START} if DECODER_START in prompt else {}
