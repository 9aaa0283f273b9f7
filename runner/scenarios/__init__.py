"""One module for each scenario: what is called, and how its work is counted."""

from collections.abc import Mapping
from typing import Any

from runner import registry
from runner.scenarios.base import Scenario
from runner.schema.option import from_dict


def scenario_class(kind: str) -> type[Scenario]:
    return registry.find(__name__, kind, "scenario.kind")


def make_scenario(options: Mapping[str, Any]) -> Scenario:
    cls = scenario_class(options["kind"])
    return cls(from_dict(cls.Options, options))
