"""What a scenario is. Like a backend, it imports ML libraries only inside the methods that workers run."""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import TYPE_CHECKING, Any, ClassVar

from runner.schema.groups import ScenarioOptions

if TYPE_CHECKING:
    import numpy as np

    from runner.backends.base import Call, Session
    from runner.models.model import Inputs, Model
    from runner.models.source import ModelSpec


class Scenario(ABC):
    Options: ClassVar[type[ScenarioOptions]] = ScenarioOptions

    def __init__(self, options: Any) -> None:
        self.options = options

    @abstractmethod
    def inputs(self, model: Model, spec: ModelSpec) -> Inputs:
        """Raises Unsupported beyond the model's limits. The model may be a skeleton."""

    @abstractmethod
    def reference(self, model: Model, inputs: Inputs) -> dict[str, np.ndarray]:
        """The right answers, from PyTorch eager in float32."""

    @abstractmethod
    def bind(self, session: Session, inputs: dict[str, np.ndarray]) -> Call:
        """Raises Unsupported if the session cannot do this scenario."""
