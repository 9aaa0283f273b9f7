"""scenario.through_server: the job's model is packed as it would be shipped, and its serve.py takes the traffic."""

import random
from dataclasses import replace

from runner.backends import make_backend
from runner.codec import JsonObject
from runner.errors import Unsupported
from runner.job import identify
from runner.job.context import Context
from runner.job.model_process import ModelProcess
from runner.job.package import Serving, tolerance_of, write_package
from runner.job.prepare import with_examples
from runner.job.shipping.client import HandOverAnswers, HangUp, StartServer
from runner.job.shipping.measured import AnswerRecords
from runner.job.shipping.trial import ListRecords
from runner.job.traffic import QueueLoadGenerator
from runner.job.worker.serving import Answer, Served
from runner.job.worker.timing import Usage
from runner.machine.processes.launcher import Worker
from runner.models.checks.answers import Comparison
from runner.models.checks.same_answer import is_same_answer
from runner.models.checks.under_load import CHECKED
from runner.pipeline.settings import Settings
from runner.schema.groups import MAX_SECONDS
from runner.schema.load import LoadOptions, ResponseLimits

# How many answers are compared with the measured model's, and how many of them may differ. Batch mates move the
# numbers of int8, and one near-tie changes the rest of a text. So only a text's start counts.
_COMPARED, _COMPARED_TEXTS = 200, 8
_MOST_DIFFERING, _CHARACTERS = 0.25, 12


class ServerLoadGenerator(QueueLoadGenerator):
    def __init__(self, context: Context, model: ModelProcess, options: LoadOptions) -> None:
        super().__init__(model, is_engine=True, processes=1)
        self._context, self._generates, backend = context, context.scenario.generates, model.built.variant.backend
        if self._generates and options.max_batch_size > 1 and not make_backend(backend).batches_requests:
            raise Unsupported(f"On {backend.name}, serve.py writes one text at a time. Drop scenario.max_batch_size.")
        self._folder, changes = context.scratch("folder"), context.scenario.shipped_changes()
        if (shipped := write_package(context, model, self._folder, Serving.of_traffic(options, changes))) is None:
            raise Unsupported(f"No serve.py can run backend={backend.name} so. Drop scenario.through_server.")
        spec = with_examples(context, identify.fetch(context, context.job.original, preprocessor=True))
        self._records = context.launcher.ask(ListRecords(spec, self._folder))
        if not self._records:
            raise Unsupported("Its folder cannot read your examples. Drop scenario.through_server.")
        random.Random(spec.seed).shuffle(self._records)
        # A translation or a transcript ends by itself.
        reader = Settings.load(self._folder).reader
        is_open_ended = self._generates and not reader.decoder_start and reader.kind != "recordings"
        self._new_tokens = options.new_tokens if is_open_ended else None
        query = "?stream=true" if self._generates else ""
        if self._new_tokens:
            query += f"&max_new_tokens={self._new_tokens}"
        placement = replace(model.prepared.placement, gpu_uuids=model.built.places[0].gpu_uuids)
        self._start = StartServer(self._folder, [], shipped.variables, placement, f"/predict{query}", self._records)
        self._worker: Worker | None = None
        self._answers: list[tuple[int, JsonObject]] = []
        self._usages: list[Usage] = []
        context.held.callback(lambda: self._worker and self._worker.close())
        model.stop()
        # A search overloads it on purpose, and must see the queue that it would refuse.
        self.restart(ResponseLimits(MAX_SECONDS * 1e3 if options.finds_capacity else options.max_p95_ms))

    def restart(self, limits: ResponseLimits) -> None:
        self._stop()
        self._context.pause_last()
        arguments = [f"--max-p95-ms={limits.response_ms}"] if limits.response_ms else []
        self._worker = self._context.launcher.start(())
        self._worker.call(replace(self._start, arguments=arguments))

    def finish(self) -> Comparison:
        """Loads the job's own model again, which then has the server's memory. Returns how their answers compare."""
        self._stop()
        self._model.restart()
        self._model.usage = max(self._usages, key=lambda usage: usage.peak_bytes)
        records = [self._records[number] for number, _ in self._answers]
        [expected] = self._model.call([AnswerRecords(self._folder, records, self._new_tokens)])
        same = [self._is_same(right, found) for right, (_, found) in zip(expected, self._answers, strict=True)]
        found = Comparison(agreement=sum(same) / len(same) if same else None, scores={CHECKED: len(same)})
        if same.count(False) > _MOST_DIFFERING * len(same):
            found.mismatch = f"serve.py gave {same.count(False)} of {len(same)} requests another answer."
        return found

    def _answer(self, request: Answer) -> list[Served]:
        assert self._worker is not None
        self._context.pause_last()
        served = self._worker.call(request)
        self._worker.call(HangUp())
        self._usages.append(served.usage)
        return [served]

    def _stop(self) -> None:
        if self._worker:
            self._answers += self._worker.call(HandOverAnswers(_COMPARED_TEXTS if self._generates else _COMPARED))
            self._worker.close()
            self._worker = None

    def _is_same(self, right: JsonObject, found: JsonObject) -> bool:
        if self._generates:
            return bool(right["text"][:_CHARACTERS] == found["text"][:_CHARACTERS])
        return is_same_answer(right, found, tolerance_of(self._model))
