"""One module for each runtime. A module imports its runtime inside its methods, so the parent never does."""

from runner import registry
from runner.backends.base import Backend
from runner.schema.groups import BackendOptions


def backend_class(runtime: str) -> type[Backend]:
    return registry.find(__name__, runtime, "backend.runtime")


def make_backend(options: BackendOptions) -> Backend:
    return backend_class(options.runtime)(options)
