"""Advice for somebody who has the form, and no command line."""

from runner.cli.web.forms.decide import LIMITS
from runner.results.limits import Limits
from runner.views.audience import Audience


class Visitor(Audience):
    where_examples_go = "in the form"
    resume_the_sweep = "Press Resume"
    run_again = "press Resume"

    def name(self, setting: str) -> str:
        return f"“{LIMITS[setting].label}”" if setting in LIMITS else super().name(setting)

    def add(self, setting: str) -> str:
        return f"fill in {self.name(setting)}"

    def limits(self, limits: Limits) -> str:
        words = []
        for setting, value in limits.given().items():
            if setting in LIMITS and LIMITS[setting].unit == "%":
                value = round(100 * float(value), 10)
            words.append(f"{self.name(setting)} {str(value).removesuffix('.0')}")
        return ", ".join(words)


VISITOR = Visitor()
