"""What the operator of the app has decided."""

from dataclasses import dataclass, field
from pathlib import Path

from runner.views.page import Front

LOGIN = "RUNNER_LOGIN"


@dataclass
class Settings:
    # Where results are read from. New runs go in the first.
    paths: list[Path]
    host: str = "127.0.0.1"
    port: int = 7860
    root_path: str = ""
    read_only: bool = False
    logins: dict[str, str] = field(default_factory=dict, repr=False)
    repo: str | None = None
    refresh_s: float | None = None
    # The folders that a form may name models and examples in.
    allowed: list[Path] = field(default_factory=list)
    max_seconds: float = 1800
    max_memory_mib: int = 8192
    max_parameters: int = 1_500_000_000
    front: Front = field(default_factory=Front)
    scores: dict[str, float] = field(default_factory=dict)
