"""One module for each scenario: what is called, and how its work is counted."""

from runner import registry
from runner.job.scenarios.base import Scenario
from runner.schema.groups import ScenarioOptions


def scenario_class(kind: str) -> type[Scenario]:
    return registry.find(__name__, kind, "scenario.kind")


def make_scenario(options: ScenarioOptions) -> Scenario:
    return scenario_class(options.kind).of(options)
