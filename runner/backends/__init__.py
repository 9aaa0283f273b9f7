"""One folder for each runtime. A backend imports its runtime inside its methods, so the parent never does."""

from runner import registry
from runner.backends.base import Backend
from runner.schema.groups import BackendOptions


def backend_class(runtime: str) -> type[Backend]:
    return registry.find(__name__, runtime, "backend.runtime")


def make_backend(options: BackendOptions) -> Backend:
    return backend_class(options.runtime)(options)


def runtimes_that_adopt(kind: str) -> list[str]:
    """Those that run a model which was converted elsewhere, such as one of the kind `onnx`."""
    return [name for name in registry.names(__name__) if kind in getattr(backend_class(name), "formats", ())]
