"""How serve.py runs the model. A shipped folder holds it as service.json."""

import dataclasses
import json
from dataclasses import dataclass
from pathlib import Path

from runner.pipeline.settings import Settings

SERVICE_FILE = "service.json"
SERVER_REQUIREMENTS_FILE = "requirements-serve.txt"
KEY_VARIABLE = "SERVE_API_KEY"
# The server prints this and its address once every replica can answer.
READY = "Serving on"
EMBEDDINGS, TRANSCRIPTIONS = "/v1/embeddings", "/v1/audio/transcriptions"
COMPLETIONS, CHATS = "/v1/completions", "/v1/chat/completions"


@dataclass(frozen=True)
class Service:
    # The name that answers give.
    model: str
    replicas: int = 1
    max_batch_size: int = 1
    # How long a record may wait for its batch to fill.
    max_wait_ms: float = 0.0
    # The limit on response time, by which it refuses requests under overload.
    max_p95_ms: float | None = None

    def save(self, folder: Path) -> None:
        (folder / SERVICE_FILE).write_text(json.dumps(dataclasses.asdict(self), indent=1) + "\n")


def openai_routes(settings: Settings) -> list[str]:
    """Those that suit the model."""
    reader = settings.reader
    if reader.kind == "recordings":
        return [TRANSCRIPTIONS] if settings.generation or settings.decoder.kind == "letters" else []
    if not settings.generation:
        return [EMBEDDINGS] if reader.kind == "texts" and settings.decoder.kind == "embedding" else []
    routes = [COMPLETIONS] if reader.kind == "texts" else []
    return [*routes, CHATS] if reader.text and reader.text.chats != "refused" else routes
