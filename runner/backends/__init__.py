"""One module for each runtime. A module imports its runtime inside its methods, so the parent never does."""

from collections.abc import Mapping
from typing import Any

from runner import registry
from runner.backends.base import Backend
from runner.schema.option import from_dict


def backend_class(runtime: str) -> type[Backend]:
    return registry.find(__name__, runtime, "backend.runtime")


def make_backend(options: Mapping[str, Any]) -> Backend:
    cls = backend_class(options["runtime"])
    return cls(from_dict(cls.Options, options))
